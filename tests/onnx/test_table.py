"""docs/operators.md lists what the importer has. ACLC_UPDATE_EXPECTED=1 rewrites that list."""

import onnx

from harness import assert_operator_table, execute, find_program

LEFT_OUT = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}


def imported():
    domains = {}
    for line in execute([find_program("onnx_operators")]).stdout.split():
        domain, name = line.split(":")
        domains.setdefault(domain, []).append(name)
    return domains


def test_page_is_current():
    table = "| domain | operators |\n| --- | --- |\n" + "".join(
        f"| `{domain or 'ai.onnx'}` | {', '.join(sorted(names))} |\n"
        for domain, names in imported().items()
    )
    assert_operator_table("ONNX", table)


def test_default_domain_is_covered():
    defined = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert defined - set(imported()[""]) == LEFT_OUT
