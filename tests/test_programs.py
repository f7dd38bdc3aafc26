"""Runs the C test programs that meson knows, so that one runner covers everything."""

import pytest

from harness import BUILD, execute, meson_tests

PROGRAMS = meson_tests(BUILD)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    result = execute(PROGRAMS[name])
    assert "Tested: 0 " not in result.stderr
    # Criterion's workers report leaks without failing.
    assert "Sanitizer" not in result.stderr, result.stderr
