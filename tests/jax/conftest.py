import pytest

from eqsat.targets.jax import writing


@pytest.fixture
def host_calls(monkeypatch):
    """The operands of each host call that eqsat's functions really make."""
    made, real = [], writing.host_function

    def counting(*arguments):
        function = real(*arguments)
        return lambda *operands: made.append(operands) or function(*operands)

    monkeypatch.setattr(writing, "host_function", counting)
    return made
