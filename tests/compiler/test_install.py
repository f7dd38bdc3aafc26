"""Installs the build, moves it, and uses it as a program outside the project would."""

import json
import platform
import re
import shutil

import pytest

from harness import BUILD, ROOT, RUNTIME_BYTES, execute

MODEL = "input %x: f32[n] %y = mul(%x, 2.0) output %y"
RUNNER, BUILDER = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "c-api.md").read_text(), re.S)[:2]


@pytest.fixture(scope="module")
def settings():
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    return {option["name"]: option["value"] for option in options}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, settings):
    folder = tmp_path_factory.mktemp("install")
    execute(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder / "stage"])
    return (folder / "stage" / settings["prefix"].lstrip("/")).rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix, settings):
    return prefix / settings["libdir"]


@pytest.fixture(scope="module")
def c_flags(settings):
    sanitizers = settings["b_sanitize"]
    sanitizers = sanitizers if isinstance(sanitizers, list) else [sanitizers]
    return ["-Wall", "-Werror", *(f"-fsanitize={name}" for name in sanitizers if name != "none")]


@pytest.fixture
def binary(tools, prefix):
    model = tools.save(MODEL)
    execute(["env", "-i", prefix / "bin" / "aclc", model])
    return model.with_suffix(".bin")


def test_tools_run_with_no_environment(prefix, binary):
    assert "y" in execute(["env", "-i", prefix / "bin" / "aclrun", binary]).stdout
    for tool in ("aclc", "aclrun"):
        assert (prefix / f"share/man/man1/{tool}.1").read_text().startswith(f".TH {tool} 1")


def test_the_runtime_is_small(tools, libraries, settings):
    if settings["optimization"] != "2":
        pytest.skip("the limit is for the build that users get")
    stripped = tools.path(".so")
    execute(["strip", libraries / "libaclrun.so", "-o", stripped])
    assert stripped.stat().st_size < RUNTIME_BYTES[platform.machine()]


@pytest.mark.parametrize("name", ["libaclrun.so", "libaclrun.a", "libaclc.so", "libaclc.a"])
def test_exports_just_what_the_headers_declare(prefix, libraries, name):
    scope = "--dynamic" if name.endswith(".so") else "--extern-only"
    listing = execute(["nm", "--defined-only", scope, libraries / name]).stdout
    exported = set(re.findall(r"^\w+ \w ([a-zA-Z]\w*)$", listing, re.M))
    headers = ["run.h"] if "run" in name else ["run.h", "compile.h"]
    text = "".join((prefix / "include" / "aclc" / header).read_text() for header in headers)
    assert exported == set(re.findall(r"^ACLC_API [^(;]*?(\w+)\(", text, re.M))


@pytest.mark.parametrize("header", ["run.h", "compile.h"])
@pytest.mark.parametrize("language", ["c -std=c99", "c++ -std=c++11"])
def test_headers_are_c_and_cpp(tools, prefix, libraries, c_flags, header, language):
    source = f"#include <aclc/{header}>\nint main(void) {{ return !*aclc_version(); }}\n"
    if header == "compile.h":
        source = source.replace("aclc_version()", "aclc_pass_name(0)")
    program = tools.path("")
    command = ["cc", *c_flags, "-Wextra", "-pedantic", f"-I{prefix}/include", "-o", program]
    execute([*command, "-x", *language.split(), "-", f"-L{libraries}", "-laclc"], stdin=source)
    assert execute([program], env={"LD_LIBRARY_PATH": str(libraries)}).stdout == ""


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("package", "source"), [("aclrun", RUNNER), ("aclc", BUILDER)], ids=[0, 1])
def test_pkg_config(tools, prefix, libraries, c_flags, binary, package, source, static):
    if static and any("sanitize" in flag for flag in c_flags):
        pytest.skip("sanitizers cannot be linked statically")
    query = ["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", package]
    search = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    flags = execute(query + ["--static"] * static, env=search).stdout.split() + ["-static"] * static
    program = tools.path("")
    execute(["cc", *c_flags, "-x", "c", "-", "-o", program, *flags], stdin=source)
    if source is BUILDER:
        binary = tools.path(".bin")
    output = execute([program, binary], env={"LD_LIBRARY_PATH": str(libraries)}).stdout
    if source is BUILDER:
        assert tools.run(binary)["probabilities"].sum() == pytest.approx(1)
    else:
        assert output == "2 4 6\n"


def test_cmake(tools, prefix, c_flags, binary):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    targets = {"run": RUNNER, "run_static": RUNNER, "compile": BUILDER, "compile_static": BUILDER}
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(user C)"]
    lines += ["find_package(aclc 0.1 REQUIRED)"]
    for target, source in targets.items():
        (tools.folder / f"{target}.c").write_text(source)
        lines += [f"add_executable({target} {target}.c)"]
        lines += [f"target_link_libraries({target} aclc::{target})"]
    (tools.folder / "CMakeLists.txt").write_text("\n".join(lines))
    build = tools.folder / "build"
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(c_flags)}"]
    execute(["cmake", "-G", "Ninja", "-S", tools.folder, "-B", build, *options])
    execute(["cmake", "--build", build])
    for target, source in targets.items():
        path = binary if source is RUNNER else tools.path(".bin")
        assert execute([build / target, path]).stdout == ("2 4 6\n" if source is RUNNER else "")
        assert path.exists()
