"""Tables and subtitles, however they were saved, are read whole or refused."""

import pytest

from counterflow.media.subtitles import read_subtitles
from counterflow.methods.mmcc.dataset import find_narrations
from counterflow.transfer.examples import find_examples
from counterflow.utils.errors import InputError
from counterflow.utils.tables import open_table

SRT = "1\n00:00:01,000 --> 00:00:02,500\ncut the\nonion\n\n2\n00:00:03,000 --> 00:00:04,000\nfry it\n"
SUBTITLES = {"a.srt": SRT, "a.vtt": "WEBVTT\n\n" + SRT.replace(",", ".")}


def numbers(path, content):
    path.write_bytes(content)
    with open_table(path, {"a", "b_c"}.issubset, "a and b_c", 1) as table:
        return [[table.number(cell, line, "it") for cell in row] for line, row in table.rows()]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_separators_line_ends_and_titles(tmp_path, separator, end):
    text = '\ufeff"Day" 2\n\nA (px)~B c\n1.5~"2,25"\n~\n3~"4"'.replace("~", separator).replace("\n", end)
    assert numbers(tmp_path / "t", text.encode()) == [[1.5, 2.25], [3, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'a,b_c\n1,"2\n', "never closed"),
        (b"a,b_c\n1,5,2,5\n", "line 2: there are more values"),
        (b'a,b_c\n"1,234",5\n', "thousands or decimals"),
        ("a,b_c\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        numbers(tmp_path / "t", content)


def test_a_splits_class_column_is_its_label(tmp_path, caplog):
    (tmp_path / "s.csv").write_text("path,Class,split\nall/0.mp4,run,train\nall/1.mp4,Run,train")
    assert [example.label for example in find_examples(tmp_path, tmp_path / "s.csv").values()] == ["run", "Run"]
    assert "two classes" in caplog.text


def test_a_table_of_sentences_keeps_its_videos_ends_and_split(tmp_path):
    (tmp_path / "t.csv").write_text("Video ID,Start,End Time,Text,Split\na,0,1,mix,test\na,2,3,fry,\nTotal,2,4,,")
    (narration,) = find_narrations([tmp_path])
    assert (narration.name, narration.utterances, narration.held_out) == ("a", [(0, 1, "mix"), (2, 3, "fry")], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("start,duration,text\n0,1,mix", "'duration'"), ("start,text,split\n0,mix,train\n1,fry,test", "both sides")],
)
def test_an_unclear_table_of_sentences_is_named(tmp_path, caplog, text, cause):
    (tmp_path / "t.csv").write_text(text)
    assert not find_narrations([tmp_path]) and cause in caplog.text


@pytest.mark.parametrize("name", SUBTITLES)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n"])
def test_subtitles_with_any_line_end(tmp_path, name, end):
    (tmp_path / name).write_bytes(("\n" + SUBTITLES[name]).replace("\n", end).encode())
    assert read_subtitles(tmp_path / name) == [(1, 2.5, "cut the onion"), (3, 4, "fry it")]


@pytest.mark.parametrize("name", SUBTITLES)
@pytest.mark.parametrize("start", ["00:00:03", "00:00:03:000", "00:03,000", "00:00:05.000"])
def test_a_cue_with_bad_times_is_not_dropped(tmp_path, name, start):
    (tmp_path / name).write_text(SUBTITLES[name].replace("03,", "03.").replace("00:00:03.000", start))
    with pytest.raises(InputError, match="malformed"):
        read_subtitles(tmp_path / name)


def test_doubled_line_ends_do_not_empty_webvtts_cues(tmp_path):
    (tmp_path / "a.vtt").write_bytes(SUBTITLES["a.vtt"].replace("\n", "\r\r\n").encode())
    with pytest.raises(InputError, match="malformed"):
        read_subtitles(tmp_path / "a.vtt")
