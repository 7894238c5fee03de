"""What `opyard quantize` does to FOLDER. A few small files stand for the model here."""

import json
import os
import shutil
import signal
import stat
from pathlib import Path

import pytest

import opyard
from opyard._checkpoints.saving.folder import replacing
from opyard._cli.quantize import _unwinding_on_signals

FIRST = {"config.json": "first", "model-00001.safetensors": "1", "model-00002.safetensors": "2"}
SECOND = {"config.json": "second", "model-00001.safetensors": "one", "tokenizer.json": "words"}
RECORD = "opyard-files.json"


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def save(target, files, inputs=(), meanwhile=lambda: None):
    """Returns the notes."""
    notes = []
    with replacing(str(target), inputs, notes.append) as new:
        write(new, files)
        meanwhile()
    return notes


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != RECORD}


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused(root, target, message, inputs=()):
    before = everything(root)
    with pytest.raises(opyard.ArgumentError, match=f"^FOLDER: .*{message}"):
        save(target, SECOND, inputs, meanwhile=lambda: pytest.fail("it was refused too late"))
    assert everything(root) == before


@pytest.fixture
def out(tmp_path):
    save(tmp_path / "out", FIRST)
    return tmp_path / "out"


def test_an_earlier_result_is_replaced_even_if_it_was_copied(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copyfile)
    for folder in out, copy:
        assert save(folder, SECOND) == []
        assert texts(folder) == SECOND
    assert sorted(os.listdir(tmp_path)) == ["copy", "out"]


@pytest.mark.parametrize("name", ["tokenizer_train.py", "vocab.csv", "config.json", RECORD])
def test_a_file_that_was_added_or_changed_is_the_users(name, out, tmp_path):
    write(out, {name: "mine!"})  # as long as the config that we wrote
    refused(tmp_path, out, name)


def test_a_link_is_the_users(out, tmp_path):
    (out / "config.json").rename(tmp_path / "mine.json")
    (out / "config.json").symlink_to(tmp_path / "mine.json")
    refused(tmp_path, out, "config.json")


def test_the_input_is_never_replaced(out, tmp_path):
    (tmp_path / "alias").symlink_to(out)
    (tmp_path / "linked.json").symlink_to(out / "config.json")
    for target in out, tmp_path / "alias", out / "../out":
        for source in out / "config.json", tmp_path / "alias/config.json", tmp_path / "linked.json":
            refused(tmp_path, target, "holds config.json, which is part of MODEL", [source])


@pytest.mark.parametrize("name", ["out", "new"])
def test_a_file_that_appears_during_the_run_stays(name, out, tmp_path):
    folder = tmp_path / name
    (note,) = save(folder, SECOND, meanwhile=lambda: write(folder, {"notes.txt": "mine"}))
    assert texts(folder) == SECOND | {"notes.txt": "mine"}
    assert "notes.txt" in note


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_both_are_kept_if_that_file_is_in_the_way(name, out, tmp_path):
    with pytest.raises(opyard.ArgumentError, match=rf"{name} appeared .* is in .*out\.new-1$"):
        save(out, SECOND, meanwhile=lambda: write(out, {name: "mine"}))
    assert texts(out) == FIRST | {name: "mine"}
    assert texts(tmp_path / "out.new-1") == SECOND


def test_both_are_kept_if_a_file_takes_the_folders_name(tmp_path):
    with pytest.raises(opyard.ArgumentError, match="it became a file"):
        save(tmp_path / "out", SECOND, meanwhile=lambda: write(tmp_path, {"out": "mine"}))
    assert (tmp_path / "out").read_text() == "mine"
    assert texts(tmp_path / "out.new-1") == SECOND
    refused(tmp_path, tmp_path / "out", "Not a directory")


def test_a_second_run_to_the_same_folder_is_refused(out, tmp_path):
    save(out, SECOND, meanwhile=lambda: refused(tmp_path, out, "another run is writing"))
    assert texts(out) == SECOND


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_at_any_move_leaves_the_earlier_result(failure, out, tmp_path, monkeypatch):
    before, rename = everything(tmp_path), Path.rename
    for moves_left in range(len(FIRST) + len(SECOND) + 2):

        def fail_once(source, destination):
            nonlocal moves_left
            moves_left -= 1
            if moves_left == -1:
                raise failure
            rename(source, destination)

        monkeypatch.setattr(Path, "rename", fail_once)
        with pytest.raises((opyard.ArgumentError, KeyboardInterrupt)):
            save(out, SECOND)
        assert everything(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing_behind(number, out, tmp_path):
    before, handler = everything(tmp_path), signal.signal(number, signal.default_int_handler)
    with pytest.raises(SystemExit) as ended, _unwinding_on_signals():
        save(out, SECOND, meanwhile=lambda: signal.raise_signal(number))
    assert signal.signal(number, handler) is signal.default_int_handler
    assert ended.value.code == 128 + number
    assert everything(tmp_path) == before


def test_what_a_killed_run_left_is_swept(out, tmp_path):
    def copy_the_scratch_folder():
        (scratch,) = tmp_path.glob(".out.*")
        shutil.copytree(scratch, tmp_path / "left" / scratch.name)

    save(out, FIRST, meanwhile=copy_the_scratch_folder)
    (note,) = save(tmp_path / "left/out", SECOND)
    assert "a killed run" in note
    assert os.listdir(tmp_path / "left") == ["out"]
    assert texts(tmp_path / "left/out") == SECOND


def test_what_a_killed_run_of_the_first_version_left_is_named(out, tmp_path):
    (tmp_path / ".out.k3_x9a0z/old").mkdir(parents=True)
    (note,) = save(out, SECOND)
    assert ".out.k3_x9a0z" in note
    assert (tmp_path / ".out.k3_x9a0z/old").exists()


def test_the_working_folder_keeps_its_mode_and_its_place(tmp_path, monkeypatch):
    (tmp_path / "private").mkdir(mode=0o700)
    monkeypatch.chdir(tmp_path / "private")
    refused(tmp_path, "", "the name is empty")
    save(".", FIRST)
    save(".", SECOND)
    assert texts(Path()) == SECOND
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["x" * 255, "é" * 127, "a [b] */c"], ids=["long", "é", "odd"])
def test_any_name(name, tmp_path):
    save(tmp_path / name, FIRST)
    save(tmp_path / name, SECOND)
    assert texts(tmp_path / name) == SECOND


def test_a_mount_point_holds_its_own_scratch_folder(out, tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == out)
    beside = []
    save(out, SECOND, meanwhile=lambda: beside.extend(os.listdir(tmp_path)))
    assert (beside, texts(out)) == (["out"], SECOND)


@pytest.fixture
def released(tmp_path):
    """A folder that version 0.1.0 wrote, and the small files of the model that it rounded."""
    folder = shutil.copytree(
        Path(__file__).parents[1] / "released/stored/0.1.0/folders/moe", tmp_path / "out"
    )
    source = shutil.copytree(folder, tmp_path / "source", ignore=shutil.ignore_patterns("model*"))
    edit_json(source / "config.json", lambda config: config.pop("quantization_config"))
    return folder, list(source.iterdir())


def edit_json(path, edit):
    edit(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document, indent=2) + "\n")


def test_a_folder_of_the_first_version_is_ours(released):
    folder, inputs = released
    assert save(folder, SECOND, inputs) == []
    assert texts(folder) == SECOND


@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
def test_its_files_that_may_have_been_edited_are_kept(name, released):
    folder, inputs = released
    edit_json(folder / name, lambda settings: settings.update(eos_token_id=7))
    edited = (folder / name).read_text()
    (note,) = save(folder, FIRST, inputs)
    assert f"{name}.kept" in note
    save(folder, SECOND, inputs)
    assert texts(folder) == SECOND | {f"{name}.kept": edited}


def _rename_a_shard(folder):
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace("model-00001.", "model-00001-of-00001."))
    (folder / "model-00001.safetensors").rename(folder / "model-00001-of-00001.safetensors")


def _in_settings(**changes):
    return lambda f: edit_json(
        f / "config.json", lambda c: c["quantization_config"].update(changes)
    )


@pytest.mark.parametrize(
    "change",
    [
        _rename_a_shard,
        _in_settings(quant_method="gptq"),
        _in_settings(version="0.11.0"),
        lambda folder: os.truncate(folder / "model-00001.safetensors", 999),
        lambda folder: write(folder, {"tokenizer_notes.md": "mine"}),
    ],
)
def test_a_folder_that_is_only_like_it_is_not(change, released, tmp_path):
    folder, inputs = released
    change(folder)
    refused(tmp_path, folder, "did not write", inputs)
