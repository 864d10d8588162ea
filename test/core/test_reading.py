import pytest

from policy_runner.core.errors import InputError
from policy_runner.core.files import atomic_file, atomic_folder, read_text
from policy_runner.core.yaml_reader import parse_yaml, read_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding, newline):
    path = tmp_path / "a.yaml"
    path.write_bytes(newline.join(["# 5°", "a: 1e-3", "", "b: [010, -.5, 2E+2]"]).encode(encoding))
    assert read_yaml(path) == {"a": 0.001, "b": [10, -0.5, 200.0]}


def test_python_tags_are_data_and_never_run(tmp_path):
    marker = tmp_path / "ran"
    data = parse_yaml(
        f"a: !!python/tuple [1, 2]\n"
        f"b: !!python/object/apply:builtins.slice [null, null, null]\n"
        f"c: !!python/object/apply:os.mkdir ['{marker}']",
        "text",
    )
    assert data == {"a": [1, 2], "b": slice(None), "c": [str(marker)]}
    assert not marker.exists()


def test_merged_keys_may_be_overridden():
    assert parse_yaml("a: &x {k: 1}\nb: &y {<<: *x, k: 2}\nc: {<<: *y}", "text")["c"] == {"k": 2}


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", "line 2: key 'a' appears twice"),
        ("a: " + "[" * 50 + "]" * 50, "nested deeper"),
        (BOMB, "more values"),
        ("a: &x [*x]", "more values"),
        ("a:\n\tb: 1", "line 2.*not tabs"),
        ("# 5\xa0Hz\na:\xa01\nb: 2", "Line 2 has a no-break space"),
        ("- 1", "top level"),
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_yaml_is_refused_with_the_file_and_the_cause(tmp_path, text, cause):
    path = tmp_path / "a.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}"):
        read_yaml(path)


def test_a_failed_write_leaves_the_old_output_and_nothing_else(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "old").touch()
    with pytest.raises(RuntimeError), atomic_folder(tmp_path / "out", overwrite=True) as folder:
        (folder / "new").touch()
        raise RuntimeError
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["old", "out"]


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError, match="--force"), atomic_file(tmp_path / "out") as path:
        path.write_text("new")
    with atomic_file(tmp_path / "out", overwrite=True) as path:
        assert (tmp_path / "out").read_text() == "old"
        path.write_text("new")
    assert (tmp_path / "out").read_text() == "new"


@pytest.mark.parametrize("text", ["1", "ö", "a: 5 °", "clip: Höhe.csv # 3 €"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_even_a_tiny_file_is_decoded_as_it_was_saved(tmp_path, text, mark, encoding):
    (tmp_path / "a").write_bytes((mark + text).encode(encoding))
    assert read_text(tmp_path / "a", 100) == text


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251"])
def test_a_comment_in_another_code_page_changes_no_value(tmp_path, encoding):
    comment = "Ѓ масса" if encoding == "cp1251" else "重心、高"
    (tmp_path / "a.yaml").write_bytes(f"kp: 1.5  # {comment}\nkd: 2".encode(encoding))
    assert read_yaml(tmp_path / "a.yaml") == {"kp": 1.5, "kd": 2}
