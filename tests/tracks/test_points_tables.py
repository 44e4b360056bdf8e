"""Points in: every column that could change the meaning is used or named."""

import io

import pandas as pd
import pytest
from clips import SHARED, encode, needs_shared, pan

import counterflow as cf
from counterflow.tracks.points import as_points, as_positions
from counterflow.tracks.points_file import read_points

POINT = [("0", 3, 107, 72)]
NOSE = [("nose", 3, 107, 72), ("nose", 8, 97, 67)]
TWO = [("0", 0, 107, 72), ("1", 0, 50, 40)]
READ = {
    " ,Area,Mean,X,Y,Frame\n1,0,5,107,72,4": POINT,
    " \tX\tY\tSlice\n1\t107\t72\t4": POINT,
    " ,X,Y,Ch,Slice,Frame\n1,107,72,1,2,4": POINT,
    "Results\n\n,,area,mean,x,y,frame\n,1.0,0,5,107,72,4": POINT,
    "X,Y,Slice\n107,72,4": POINT,
    " ,Label,X,Y,Slice\n1,a.tif,107,72,4\n2,a.tif,97,67,9": [*POINT, ("1", 8, 97, 67)],
    " ,Label,X,Y,Slice\n1,nose,107,72,4\n2,nose,97,67,9": NOSE,
    ",X,Y,Frame\n0,107,72,3": POINT,  # pandas
    ",X,Y,Frame\n1,107,72,0\n2,50,40,0": TWO,  # pandas, filtered
    " ,Area,Mean,X,Y,Frame\n1,0,5,107,72,4\n3,0,5,97,67,9": [*POINT, ("1", 8, 97, 67)],
    " ,Track n°,Slice n°,X,Y\n1,1,4,107,72\n2,1,9,97,67": [("1", *row[1:]) for row in NOSE],
    ",Track nÂ°,Slice nÂ°,X,Y\n0,1,4,1,2\n1,2,4,3,4": [("1", 3, 1, 2), ("2", 3, 3, 4)],
    '"","x","y","frame"\n"1",107,72,3': POINT,  # R
    "X,Y,Frame\n107,72,3": POINT,
    "index,axis-0,axis-1,axis-2\n0.0,3.0,72.0,107.0": POINT,
    "index,axis-0,axis-1\n0,72,107\n1,40,50": TWO,
    **{f"{name},x,y\n3,107,72": POINT for name in ("query_frame", "Start Frame", "frame_idx", "frameNumber")},
    **{f"{name},frame,x,y\nnose,3,107,72\nnose,8,97,67": NOSE for name in ("label", "Body Part", "ID", "track_id", "")},
    "id,label,x,y\n0,cell,107,72\n1,cell,50,40": TWO,
    "animal,bodypart,x,y\na,nose,1,2\nb,nose,3,4": [("a/nose", 0, 1, 2), ("b/nose", 0, 3, 4)],
    "name,frame,x,y,visible\nnose,3,107,72,TRUE\nnose,5,,,0\nnose,8,97,67,1": NOSE,
    "x,y,z\n107,72,0\n50,40,0": TWO,
    " ,Label,X,Y\n1,,107,72\n2,,50,40\n3,Mean,70,50\n4,SD,14.1,14.1\n5,Min,50,40\n6,Max,107,72": TWO,
    " ,X,Y\n1,107,72\n2,50,40\nMean,78.5,56\nSD,40.3,22.6\nMin,50,40\nMax,107,72": TWO,
    "name,x,y\n,107,72\n,50,40\nTotal:,157,112\nAVERAGE,78.5,56": TWO,
    "name,x,y\nMax,1,2\nRex,3,4\nTom,5,6": [("Max", 0, 1, 2), ("Rex", 0, 3, 4), ("Tom", 0, 5, 6)],
    "name,frame,x,y,query\nmean,0,,,0\nmean,3,107,72,1": [("mean", 3, 107, 72)],
}
REFUSED = {
    "1,2\n3,4": "no header",
    "x,y\n": "no points",
    "x,y\n1,": "line 2: y is ''",
    "x,y,name\n1,2,\n3,4,0": "no name",
    "x,y,name\n1,2,a\n3,4,a": "p.csv: two rows named 'a'",
    "x,y,x\n1,2,3": "more than one column",
    "x,y,frame,query_frame\n1,2,3,4": "frame or query_frame",
    "x;y;frame\n1;2;12,000": "thousands",
    **{f"x,y,{name}\n1,2,3": f"'{name}'" for name in ("timestamp", "t", "time_ms", "seconds", "slice", "end_frame")},
    " ,Area,Mean,X,Y,Frame\n1,0,5,107,72,0": "from 1",
    ",X,Y,Frame\n1,107,72,4\n3,50,40,4": "may be Fiji's",
    "Area,Mean,X,Y,Frame\n0,5,107,72,4": "may be Fiji's",
    " ,X,Y,Frame\n5,107,72,4": "may be Fiji's",
    "axis-0,axis-1,axis-2,axis-3\n1,2,3,4": "4 axes",
    "id,label,frame,x,y\n1,cell,0,1,2\n2,cell,5,3,4": "'label' or by 'id'",
    "name,x,y\na,1,2\nb,3,4\nTotal,9,9": "line 4: 'Total'",
    "video,x,y\na.mp4,1,2\nb.mp4,3,4": "several videos",
}


def rows(points):
    return [(points.names[point], frame, *xy) for point, frame, xy in zip(*points.anchors, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(text, video=None):
        (tmp_path / "p.csv").write_bytes(text.encode())
        return rows(read_points(tmp_path / "p.csv", video=video))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,frame,x,y\nnose,0,1.5,2\ntail,3,4,5.25\n",
        "\ufeffY;X;Name;Frame\r\n2;1,5;nose;0\r\n5,25;4;tail;3\r\n",
        "Mouse 7, day 2\n\nx\ty\tframe\tname\tnote\n1.5\t2\t0\tnose\n\t\t\t\n4\t5.25\t3.0\ttail\tok\n\n",
        '"name", "frame", "x (px)", "y (px)",\n"nose", 0, "1,5", 2,\n tail , 3, 4, 5.25,',
    ],
)
def test_points_files_as_people_save_them(read, text, caplog):
    assert read(text) == [("nose", 0, 1.5, 2), ("tail", 3, 4, 5.25)] and not caplog.text


@pytest.mark.parametrize("text", READ)
def test_a_table_with_one_meaning_is_read(read, text):
    assert read(text) == READ[text]


@pytest.mark.parametrize("text", REFUSED)
def test_an_unclear_table_names_the_cause(read, text):
    with pytest.raises(cf.InputError, match=REFUSED[text]):
        read(text)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (pd.DataFrame({"X": 107, "Y": 72, "Frame": [0, 4]})[1:].to_csv(), "Frame"),
        ("Track n°\tSlice n°\tX\tY\tDistance\tVelocity\tPixel Value\n0\t4\t107\t72\t-1\t-1\t9", "Slice n°"),
    ],
)
def test_shifting_fijis_frames_is_said_and_can_be_undone(read, caplog, text, column):
    assert read(text.replace(column, "frame_index")) == [("0", 4, 107, 72)] and "Fiji" not in caplog.text
    caplog.clear()
    assert read(text) == POINT
    (warning,) = caplog.messages
    assert f"Fiji's table, so {column} 1 is frame 0" in warning and "frame_index" in warning


def test_unknown_columns_are_named(read, caplog):
    assert read("frame,x,y,Bild,end_frame\n3,107,72,1,9") == POINT
    assert "'Bild', 'end_frame'" in caplog.text


def test_a_video_column_chooses_the_rows(read, tmp_path):
    video = cf.open_video(encode(tmp_path / "Cage.mp4", pan(1)))
    assert read("video,frame,x,y\npen.mp4,0,1,2\nC:\\clips\\cage.avi,3,107,72", video) == POINT
    with pytest.raises(cf.InputError, match=r"pen\.mp4, and not .*Cage\.mp4"):
        read("video,x,y\npen.mp4,1,2", video)


def test_a_dataframe_is_read_by_its_column_names():
    table = pd.DataFrame({"Y": [72, 67], "X": [107.0, 97], "bodypart": "nose", "frame": [3, 8]}, [1, 2])
    for form in (table, table.set_index("frame"), table.set_index(["bodypart", "frame"])):
        assert rows(as_points(form)) == NOSE
    assert rows(as_points(table.set_index("bodypart").rename_axis(None))) == NOSE
    assert rows(as_points({"nose": table.drop(columns="bodypart")})) == NOSE
    assert rows(cf.track(pan(9), table, model="no-motion").points) == NOSE
    assert as_positions(table[["Y", "X"]]).tolist() == [[107, 72], [97, 67]]
    assert rows(as_points(pd.DataFrame([[3, 107, 72]]))) == POINT


@pytest.mark.parametrize("index_col", [None, 0])
def test_a_dataframe_of_fijis_table_counts_from_1(index_col):
    assert rows(as_points(pd.read_csv(io.StringIO(" ,X,Y,Frame\n1,107,72,4"), index_col=index_col))) == POINT


def test_an_unclear_dataframe_names_the_cause():
    with pytest.raises(cf.InputError, match="has row, col"):
        as_points(pd.DataFrame({"row": [1], "col": [2]}))
    with pytest.raises(cf.InputError, match="'time'"):
        as_points(pd.DataFrame({"time": [0.5], "x": [1], "y": [2]}))
    with pytest.raises(cf.InputError, match="several frames"):
        as_positions(pd.DataFrame({"frame": [0, 1], "x": 1, "y": 2}))


@needs_shared
@pytest.mark.parametrize(
    ("file", "video", "expected"),
    [
        ("fiji_frame.csv", "cage", POINT),
        ("napari.csv", "cage", POINT),
        ("query_frame.csv", "cage", NOSE[:1]),
        ("bodypart.csv", "cage", NOSE),
        ("fiji_summary.csv", "cage", TWO),
        ("total_row.csv", "cage", [("nose", 0, 107, 72), ("tail", 0, 30, 20)]),
        ("dlc_cropped/labeled-data/cage/CollectedData_me.csv", "cage", NOSE[:1]),
    ],
)
def test_the_shared_files(file, video, expected):
    folder = SHARED / "data/misread"
    assert rows(read_points(folder / file, video=cf.open_video(folder / f"{video}.mp4"))) == expected
