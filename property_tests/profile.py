"""How many programs a property gets. `HYPOTHESIS_PROFILE=long pytest property_tests` runs 50 times
as many, and new ones each time."""

import os
import secrets

from hypothesis import HealthCheck, settings

IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
SEED = secrets.randbits(32) if IS_LONG else 0


def scaled(count):
    return count * 50 if IS_LONG else count


def examples(count):
    return settings(
        max_examples=scaled(count),
        derandomize=not IS_LONG,
        deadline=None,
        database=None,
        print_blob=IS_LONG,
        suppress_health_check=[HealthCheck.too_slow],
    )
