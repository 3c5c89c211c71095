"""Reading types, attributes, locations and aliases into canonical text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from eqsat.ir import types
from eqsat.ir.attributes import STRING, as_string, dictionary, identifier
from eqsat.ir.diagnostics import Source
from eqsat.syntax.dense import NUMBER, canonical_elements
from eqsat.syntax.eras import current_term_name
from eqsat.syntax.numbers import LITERAL, LiteralError, number_format
from eqsat.syntax.read_locations import PLAIN_LOCATION, read_location
from eqsat.syntax.scanner import NAME, SPACE, WORD, Scanner

MAX_TERM_DEPTH = 64
"""How deeply types and attributes may nest."""
MAX_RANK = 256
ALIAS_ALLOWANCE = 64 << 20
"""Aliases may expand to this many characters, plus 16 times the length of the input."""

Signature = tuple[Sequence[str], Sequence[str]]
"""Input and output types."""

_SCALAR = re.compile(r"[su]?i[0-9]{1,8}|bf16|tf32|f(?:16|32|64|80|128|[468]E\w+)|index|none")
_PLAIN_TENSOR = rf"tensor<(?:\*x|(?:(?:[1-9][0-9]{{0,17}}|[0?])x){{0,{MAX_RANK}}}+)"
_PLAIN_TYPE = re.compile(
    rf"{_PLAIN_TENSOR}(?:[fi](?:16|32|64)|i1|bf16|!tf_type\.string"
    rf"|!tf_type\.resource(?:<{_PLAIN_TENSOR}[fi](?:32|64)>>)?)>"
)
"""Common types in their canonical spelling."""
_SIGNATURE = re.compile(r"\([^()\n]*+\) -> (?:\([^()\n]*+\)|tensor<[^ \n]*+)")
_DIMENSION = re.compile(rf"([0-9]++|[?*]){SPACE}x")
_PREFIXED = re.compile(rf"[#!@]{NAME}")
_DICTIONARY = re.compile(rf'\{{(?:[^{{}}"\n]++|{STRING})*+\}}')
_ALIAS_USE = re.compile(rf"{STRING}|(#{NAME})(?!<)")
_KEPT_TYPES = ("memref", "vector")
_KEPT_ELEMENTS = ("dense_resource", "sparse", "opaque")
_KEPT_ATTRIBUTES = ("affine_map", "affine_set", "strided")


class TermReader(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.locations: dict[str, str] = {}
        """Location aliases, which are kept as aliases."""
        self.expanded = 0
        """The characters that aliases have added. Text that adds any is not cached."""
        self._aliases: dict[str, tuple[str, int]] = {}
        """Each other alias, with its text and how deeply that nests."""
        self._location_uses: dict[str, int] = {}
        self._dictionaries: dict[str, Mapping[str, str]] = {}
        self._signatures: dict[str, Signature] = {}
        self._types: dict[str, str] = {}
        self._depth = 0
        self._deepest = 0

    # Types

    def type(self) -> str:
        text = self.take(_PLAIN_TYPE)
        if not text:
            self._reach(self._depth + 1)
            self._depth += 1
            text = self._compound_type()
            self._depth -= 1
        return self._types.setdefault(text, text)

    def type_list(self, opener: str = "(", closer: str = ")") -> list[str]:
        return [self.type() for _ in self.items(opener, closer)]

    def signature(self) -> Signature:
        if self.peek() != "(":
            raise self.error("expected function type")
        match = None if self._depth else _SIGNATURE.match(self.text, self.position)
        if match and match[0] in self._signatures:
            self.move_to(match.end())
            return self._signatures[match[0]]
        start, expanded = self.position, self.expanded
        inputs = self.type_list()
        self.expect("->")
        signature = inputs, self.type_list() if self.peek() == "(" else [self.type()]
        if match and expanded == self.expanded and self._ends_at(match.end(), start):
            self._signatures[match[0]] = signature
        return signature

    def _ends_at(self, end: int, start: int) -> bool:
        """Whether what was read since `start` is just the text up to `end`, with no comment."""
        rest = self.text[end : self.position]
        return end <= self.position and not rest.strip() and "//" not in self.text[start:end]

    def _compound_type(self) -> str:
        if self.peek() == "(":
            return types.function_type(*self.signature())
        if self.peek() == "!":
            return self._dialect_term()
        word = self.peek_word()
        if not (word in ("tensor", "tuple", "complex", *_KEPT_TYPES) or _SCALAR.fullmatch(word)):
            raise self.error("expected a type")
        self.accept(word)
        if word == "tensor":
            return self._tensor_type()
        if word in ("tuple", "complex"):
            return f"{word}<{', '.join(self.type_list('<', '>'))}>"
        return word + self._kept("<") if word in _KEPT_TYPES else word

    def _tensor_type(self) -> str:
        self.expect("<")
        sizes: list[str] = []
        while match := _DIMENSION.match(self.text, self.position):
            size = match[1].lstrip("0") or "0"
            too_large = size.isdigit() and (len(size) > 19 or int(size) >= 1 << 63)
            if too_large or (sizes and "*" in (size, sizes[0])):
                raise self.error("invalid dimension")
            if len(sizes) == MAX_RANK:
                raise self.error(f"a tensor may have at most {MAX_RANK} dimensions")
            sizes.append(size)
            self.move_to(match.end())
        start = self.position
        element = self.type()
        if element.startswith(("tensor<", "tuple<", "(")):
            raise self.error("invalid tensor element type", start)
        encoding = f", {self.attribute()}" if self.accept(",") else ""
        self.expect(">")
        return f"tensor<{'x'.join([*sizes, element])}{encoding}>"

    # Attributes

    def attribute(self, in_array: bool = False) -> str:
        self._reach(self._depth + 1)
        self._depth += 1
        start, first = self.position, self.peek()
        try:
            if first == '"':
                text = self.string() + self._type_suffix()
            elif first == "[":
                text = f"[{', '.join([self.attribute(True) for _ in self.items('[', ']')])}]"
            elif first == "{":
                text = dictionary(self.dictionary())
            elif first == "@":
                text = self._symbol_reference()
            elif first == "#":
                text = self._dialect_term() + self._type_suffix()
            elif first == "-" or first.isdigit():
                text = self._number()
            else:
                text = self._keyword_attribute()
        except LiteralError as error:
            raise self.error(str(error), start) from None
        self._depth -= 1
        return _without_default_type(text) if in_array else text

    def dictionary(self) -> Mapping[str, str]:
        """An attribute dictionary, or an empty one if none stands here. Equal text shares one."""
        if self.peek() != "{":
            return {}
        match = _DICTIONARY.match(self.text, self.position)
        if match and not self._depth and match[0] in self._dictionaries:
            self.move_to(match.end())
            return self._dictionaries[match[0]]
        expanded = self.expanded
        entries: dict[str, str] = {}
        for _ in self.items("{", "}"):
            start = self.position
            key = as_string(self.string()) if self.peek() == '"' else self.take(WORD)
            if not key:
                raise self.error("expected attribute name", start)
            if key in entries:
                raise self.error(f"duplicate key '{key}' in dictionary attribute", start)
            entries[key] = self.attribute() if self.accept("=") else "unit"
        if match and expanded == self.expanded and "//" not in match[0]:
            self._dictionaries[match[0]] = entries
        return entries

    def symbol(self) -> str:
        """The name in `@name` or `@"name"`."""
        if self.text.startswith('@"', self.position):
            self.position += 1
            return as_string(self.string()) or ""
        if self.peek() != "@":
            raise self.error("expected a symbol name, such as @main")
        return self.require(_PREFIXED, "a symbol name, such as @main")[1:]

    def _symbol_reference(self) -> str:
        names = [self.symbol()]
        while self.accept("::"):
            names.append(self.symbol())
        return "::".join(f"@{identifier(name)}" for name in names)

    def _type_suffix(self) -> str:
        return f" : {self.type()}" if self.accept(":") else ""

    def _number(self) -> str:
        literal = self.require(LITERAL, "a number")
        type = self.type() if self.accept(":") else "f64" if "." in literal else "i64"
        format = number_format(type)
        if format is not None:
            bits = format.bits(literal)
            if format.width > 1:
                literal = format.spell(bits)
            elif type == "i1":
                return format.spell(bits)
        elif not _SCALAR.fullmatch(type):
            raise LiteralError(f"a number cannot have the type '{type}'")
        return f"{literal} : {type}"

    def _keyword_attribute(self) -> str:
        word = self.peek_word()
        if word == "loc":
            return self.location()
        if word in ("true", "false", "unit"):
            return self.take(WORD)
        if self.accept_word("dense"):
            body = self._kept("<")[1:-1]
            self.expect(":")
            type = self.type()
            return f"dense<{canonical_elements(body, type)}> : {type}"
        if self.accept_word("array"):
            return self._dense_array()
        if self.accept_word("distinct"):
            return word + self._kept("[") + self._kept("<")
        if word in _KEPT_ELEMENTS or word in _KEPT_ATTRIBUTES:
            self.accept(word)
            return word + self._kept("<") + self._type_suffix()
        if not word and self.peek() not in ("(", "!"):
            raise self.error("expected attribute value")
        return self.type()

    def _dense_array(self) -> str:
        self.expect("<")
        type = self.type()
        if self.accept(">"):
            return f"array<{type}>"
        literals = [self.require(NUMBER, "a number") for _ in self.items(":", ">")]
        if format := number_format(type):
            literals = [format.spell(format.bits(literal)) for literal in literals]
        return f"array<{type}: {', '.join(literals)}>" if literals else f"array<{type}>"

    # Dialect terms, locations and aliases

    def location(self) -> str:
        """A whole `loc(...)`, or the empty string if none stands here."""
        start = self.position
        if not self.text.startswith("loc", start):
            return ""
        text = self.take(PLAIN_LOCATION)
        if not text and self.accept_word("loc"):
            text = read_location(self, self.attribute)
        for name in referenced_aliases(text):
            self._location_uses.setdefault(name, start)
        return text

    def alias_definition(self) -> None:
        start = self.position
        name = self.require(_PREFIXED, "an alias name")
        if "." in name:
            raise self.error("names with a '.' are reserved for dialects", start)
        if name in self._aliases or name in self.locations:
            raise self.error(f"redefinition of alias '{name}'", start)
        self.expect("=")
        self._deepest = 0
        if name.startswith("!"):
            self.accept_word("type")
            self._aliases[name] = self.type(), self._deepest
        elif self.peek_word() == "loc":
            self.locations[name] = self.location()
        else:
            self._aliases[name] = self.attribute(), self._deepest

    def location_aliases(self) -> list[tuple[str, str]]:
        """The definitions of all location aliases, each after those that it refers to."""
        for name, offset in self._location_uses.items():
            if name not in self.locations:
                raise self.error(f"location alias '{name}' was never defined", offset)
        ordered: dict[str, str] = {}
        opened = set()
        stack = list(reversed(self.locations))
        while stack:
            name = stack[-1]
            loc = self.locations[name]
            waiting = [each for each in referenced_aliases(loc) if each not in ordered]
            if not waiting:
                ordered[stack.pop()] = loc
            elif name in opened:
                message = f"location alias '{name}' refers to itself"
                raise self.error(message, self._location_uses[name])
            else:
                opened.add(name)
                stack += waiting
        return list(ordered.items())

    def _dialect_term(self) -> str:
        """`!name` or `#name`: an alias, or a dialect's type or attribute."""
        start = self.position
        name = self.require(_PREFIXED, "a dialect or alias name")
        has_body = self.peek() == "<"
        if not has_body and "." not in name:
            if name not in self._aliases and name not in self.locations:
                raise self.error(f"undefined symbol alias id '{name[1:]}'", start)
            return f"loc({name})" if name in self.locations else self._expand(name)
        name = current_term_name(name)
        if not has_body:
            return name
        if name.startswith((types.RESOURCE, types.VARIANT)):
            return f"{name}<{', '.join(self.type_list('<', '>'))}>"
        body = self._kept("<")
        if name == "#tf_type.shape":
            return name + "".join(body.split())
        if name in ("#mhlo.channel_handle", "#stablehlo.channel_handle"):
            return name + "".join(body.split()).replace("=", " = ").replace(",", ", ")
        if name in ("#dtensor.mesh", "#dtensor.layout") and "|*" in body:
            return self._counted(f"{name}<{_with_listed_devices(name, body[1:-1])}>")
        return name + body

    def _kept(self, opener: str) -> str:
        """Bracketed text as it was written, except for aliases and the spelling of its era."""
        if self.peek() != opener:
            raise self.error(f"expected '{opener}'")
        text = self.bracketed()
        if "#" not in text and "!" not in text:
            return text
        return re.sub(rf"{STRING}|([#!]{NAME})", self._respell, text)

    def _respell(self, match: re.Match[str]) -> str:
        return current_term_name(self._expand(match[1])) if match[1] else match[0]

    def _expand(self, name: str) -> str:
        if name not in self._aliases:
            return name
        text, depth = self._aliases[name]
        self._reach(self._depth + depth - 1)
        return self._counted(text)

    def _counted(self, text: str) -> str:
        """`text`, which a shorter spelling stood for."""
        self.expanded += len(text)
        limit = ALIAS_ALLOWANCE + 16 * len(self.text)
        if self.expanded > limit:
            raise self.error(
                f"aliases and shorthands expand to more than {limit >> 20} MB", self.position - 1
            )
        return text

    def _reach(self, depth: int) -> None:
        if depth > self._deepest:
            if depth > MAX_TERM_DEPTH:
                message = f"types and attributes may nest at most {MAX_TERM_DEPTH} deep"
                raise self.error(message, self.position)
            self._deepest = depth


def referenced_aliases(text: str) -> list[str]:
    """The attribute aliases that `text` uses."""
    if "#" not in text:
        return []
    return [name for name in _ALIAS_USE.findall(text) if name and "." not in name]


def replace_aliases(text: str, replacements: Mapping[str, str]) -> str:
    if "#" not in text:
        return text
    return _ALIAS_USE.sub(lambda use: replacements.get(use[0], use[0]), text)


@lru_cache(maxsize=64)
def _with_listed_devices(name: str, body: str) -> str:
    """A mesh or layout without the shorthand `*CPU`. A bad one is left for its user to refuse."""
    from eqsat.ops.meshes import parse_layout, parse_mesh

    try:
        return str(parse_mesh(body) if name == "#dtensor.mesh" else parse_layout(body))
    except ValueError:
        return body


def _without_default_type(text: str) -> str:
    """Inside an array, MLIR leaves out the types that a bare number would get."""
    literal = text[:-6]
    is_default = text.endswith(" : i64") or (text.endswith(" : f64") and "." in literal)
    return literal if is_default and LITERAL.fullmatch(literal) else text
