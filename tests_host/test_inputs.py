"""Users' files, as rows for a model."""

import io
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tests_host.helpers.graphs import chain, operator, tensor
from tests_host.helpers.input_rows import GREY, model, read, values
from viperlite_tools.data.table import DataTable
from viperlite_tools.errors import DataError

ROWS = [[1.5, -2.25, 30], [0.25, 3, 4.125]]


FLOATS = model(tensor((1, 3), "float32"))
BYTES = model(tensor((1, 3), scale=0.5, zero_point=10))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,30\n0.25,3,4.125",
        "\ufeffa,b,c\r\n1.5,-2.25,30\r\n\r\n,,\r\n0.25,3,4.125\r\n",
        "a,b,c\r1.5,-2.25,30\r0.25,3,4.125\r",
        "My walk in 2024\nRate,100\n\na,b,c\ng,g,g\n1.5,-2.25,30\n0.25,3,4.125\n",
        "sep=;\na;b;c;\n1,5;-2,25;30;\n0,25;3;4,125;\n",
        "1,5\t-2,25\t30\n0,25\t3\t4,125\n",
        '"1.5", "\N{MINUS SIGN}2.25", "3e1"\n".25",\t3,\t4.125\n',
        "# a b c\n1.5e+00  -2.25 30\n# a note\n  0.25 3 4.125\n",
        "timestamp,a,b,c\n0,1.5,-2.25,30\n16,0.25,3,4.125\n",
        "2024-01-02 10:00:00,1.5,-2.25,30\n2024-01-02 10:00:01,0.25,3,4.125\n",
        "1000,1.5,-2.25,30\n1016,0.25,3,4.125\n",
        "0,1,2\n1.5,-2.25,30\n0.25,3,4.125\n",
        ",0,1,2\n0,1.5,-2.25,30\n1,0.25,3,4.125\n",
        "a,b,c\n1.5,-2.25,30\na,b,c\n0.25,3,4.125\n",
        "[1.5, -2.25, 30]\n[[0.25, 3, 4.125]]\n",
        "static const float features[] = {\n  // paste\n  1.5f, -2.25,\n 0x1e,\n};\n.25,3,4.125",
        "a (m/s\xb2),b,c\n1.5,-2.25,30\n0.25,3,4.125".encode("latin-1"),
    ],
)
def test_a_table_gives_the_same_rows_however_it_is_saved(saved, text):
    assert values(read(FLOATS, saved(text))) == ROWS


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Label,a,b,c\n1,1.5,-2.25,30\n0,0.25,3,4.125", ["1", "0"]),
        ("a,b,c,y\n1.5,-2.25,30,1\n0.25,3,4.125,0", ["1", "0"]),
        ("0,1,2,label\n1.5,-2.25,30,1\n0.25,3,4.125,0", ["1", "0"]),
        ("1.5,-2.25,30,1\n0.25,3,4.125,0", ["1", "0"]),
        ('up; fast,1.5,-2.25,30\n"a, b",0.25,3,4.125', ["up; fast", "a, b"]),
    ],
)
def test_a_label_column_is_set_aside(saved, text, labels):
    rows = read(FLOATS, saved(text))
    assert (values(rows), [row.label for row in rows]) == (ROWS, labels)


def test_columns_can_be_chosen(saved):
    path = saved("kind,a,b,volts,c\n7,1.5,-2.25,3.3,30\n")
    (row,) = read(FLOATS, path, label_column="1", ignored_columns=["Volts"])
    assert (values([row]), row.label) == (ROWS[:1], "7")


def test_a_row_that_counts_up_is_not_taken_for_a_header(saved):
    assert values(read(FLOATS, saved("0,1,2\n3,4,5"))) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n", r"line 4, column 3 \(c\): the row ends after 2"),
        ("1,2,3\n4,5,6,7\n", "line 2, column 4: the row has 4 columns"),
        ("1,2\n1,2,3\n", "line 1 has 2 values, but the model takes 3"),
        ("1.5,2.5,3.5,4.5\n", "line 1 has 4 values, .* --ignore-column"),
        ("time,a,b\n1,2,3\n", "line 2 has 2 values"),
        ("id,a,b,label\n7,2,3,up\n", "line 2 has 2 values besides id, label, but .* takes 3"),
        ("n,a,b\n1,2,3\n2,5,1\n3,0,0", "line 2 has 2 values besides n"),
        ("z,y,x\n1,2,3", "column z before y"),
        ("acc_x,acc_z,acc_y\n1,2,3", "column acc_z before acc_y"),
        ("x (g),y (g),z (g)\n1,2,3", "has x in g, .* --unit .* m/s2, g, mg"),
        ("1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a number"),
        ("x,y,3\n4,5,6\n", "line 1, column 1: 'x' is not a number"),
        ("0,1.5,x,3\n16,1.5,2.5,3\n", "line 1, column 3: 'x' is not a number"),
        ("1,,3\n", "line 1, column 2: the cell is empty"),
        ("a,b,c\nnan,nan,nan\n1,2,3", "line 2, column 1 .* not a number"),
        ("1,2,1e999\n", "line 1, column 3"),
        ("1,5;2;1.234\n", "column 3: '1.234' has a '.'"),
        ('1,2,"1,234"\n', "decimals or thousands"),
        ("[1, 2,\n3", "never closed"),
        ("a,b,c\n", "no rows of numbers"),
        ("1,2,3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_reported_by_line_and_column(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(FLOATS, saved(text))


def test_a_window_may_have_one_sample_to_a_line(saved):
    window = model(tensor((1, 2, 3, 1), "float32"))
    path = saved("t,x,y,z\n0,1.5,-2.25,30\n10,0.25,3,4.125\n")
    assert values(read(window, path)) == [ROWS[0] + ROWS[1]]
    with pytest.raises(DataError, match="has 2 values"):
        read(window, saved("1.5,0.25\n-2.25,3\n30,4.125\n"))


def test_numbered_columns_out_of_order_are_refused(saved):
    three = model(tensor((1, 3), "float32"))
    with pytest.raises(DataError, match="column f10 before f2"):
        read(three, saved("f1,f10,f2\n1,2,3\n"))
    for header in ("f1,f2,f10", "y2,x1,z0"):
        assert values(read(three, saved(f"{header}\n1,2,3\n"))) == [[1, 2, 3]]


def test_a_features_unit_matters_once_the_models_is_given(saved):
    path = saved("mass (g),t [°F],volts\n5,212,3\n")
    assert values(read(FLOATS, path)) == [[5, 212, 3]]
    assert values(read(FLOATS, path, units=["degC"])) == [[5, 100, 3]]


def test_a_table_gives_names_and_times_to_other_readers():
    table = DataTable(io.StringIO("timestamp,accX,accY\n0,1,2\n62.5,3,4\n"), "walk", width=2)
    assert table.names == ["accX", "accY"]
    assert [(r.line, r.time, r.values.tolist()) for r in table] == [
        (2, 0, [1, 2]),
        (3, 62.5, [3, 4]),
    ]


def test_an_endless_table_is_read_a_line_at_a_time_in_constant_memory():
    class Sensor:
        lines = 0

        def readline(self, _):
            self.lines += 1
            return "1.5,-2.25,30\n"

    sensor = Sensor()
    records = iter(DataTable(sensor, "sensor", width=3))
    assert next(records).line == sensor.lines == 1
    tracemalloc.start()
    assert sum(1 for _ in itertools.islice(records, 2000)) == 2000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000


def test_arrays_give_the_same_rows_in_every_format(tmp_path, saved):
    np.save(tmp_path / "a.npy", np.asfortranarray(np.array(ROWS, ">f8")))
    np.savez(tmp_path / "b.npz", input_0=np.reshape(ROWS, (2, 1, 3)))
    np.savez(tmp_path / "c.npz", X=ROWS, y=[[0, 1], [1, 0]])
    sources = [
        *sorted(tmp_path.iterdir()),
        saved(json.dumps(ROWS), "d.JSON"),
        saved(json.dumps([{"features": row, "label": "up"} for row in ROWS]), "e.json"),
        saved(np.array(ROWS, "<f4").tobytes(), "f.f32"),
        saved(np.array(ROWS, "<f4").tobytes(), "g.bin"),
        saved("1.5 -2.25 30\n0.25 3 4.125\n", "h.dat"),
        np.array(ROWS),
        ROWS,
    ]
    for source in sources:
        assert values(read(FLOATS, source)) == ROWS, source
    assert [row.label for row in read(FLOATS, tmp_path / "c.npz")] == ["1", "0"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[[1,2,3],[1,2]]", "row 2 has 2 values"),
        ("a.json", '[[1,2,3],[1,"x",3]]', "row 2, value 2: 'x' is not a number"),
        ("a.json", "[1,2,NaN]", "row 1, value 3: nan"),
        ("a.json", "[1,2,\n3", "line 2, column 2"),
        ("a.json", '{"p": [1], "q": [2]}', "named input_0, and has p, q"),
        ("a.json", "[1,2,3,4,5,6]", r"shape \[6\]"),
        ("a.json", '{"values": [1], "sensors": [{"name": "x", "units": "g"}]}', "x in g"),
        ("a.json", '{"values": [[1, 2]], "sensors": [{"name": "y"}, {"name": "x"}]}', "y before"),
        ("a.json", "[" * 100_000, "not JSON"),
        ("a.bin", b"12345", "5 bytes, but the model takes 12"),
        ("a.npy", b"\x93NUMPY\x01", "damaged"),
        ("a.npz", b"PK\x03\x04", "damaged"),
        ("a.png", b"\x89PNG", "cannot be read as an image"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused(saved, name, content, message):
    with pytest.raises(DataError, match=message):
        read(FLOATS, saved(content, name))


def test_damaged_files_give_rows_or_a_clean_error(tmp_path, saved):
    graph = model(tensor((1, 4, 4, 1), scale=1 / 255, zero_point=-128))
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (4, 4), np.uint8)
    np.save(tmp_path / "a.npy", pixels)
    np.savez_compressed(tmp_path / "a.npz", x=pixels, y=[1])
    np.savetxt(tmp_path / "a.csv", pixels.reshape(1, 16).repeat(3, 0), "%d", ",", header="a")
    saved(json.dumps({"x": pixels.tolist(), "y": [1]}), "a.json")
    for suffix in ("png", "bmp", "jpg"):
        Image.fromarray(pixels).save(tmp_path / f"a.{suffix}")
    refused = 0
    for path in sorted(tmp_path.iterdir()):
        for _ in range(60):
            content = bytearray(path.read_bytes())
            content[rng.integers(len(content))] = rng.integers(256)
            try:
                assert read(graph, saved(content, f"damaged{path.suffix}"))
            except DataError:
                refused += 1
    assert refused > 100


def test_channels_first_is_not_taken_for_channels_last():
    with pytest.raises(DataError, match=r"shape \[3, 4, 4\]"):
        read(model(tensor((1, 4, 4, 3), "float32")), np.zeros((3, 4, 4)))


def test_several_inputs_come_by_name_or_side_by_side(saved):
    graph = model(tensor((1, 2), "float32"), tensor((1,), "int32"))
    for source in ({"input_0": [[1.5, 2]], "input_1": [7]}, saved("1.5,2,7")):
        (row,) = read(graph, source)
        assert [(a.dtype, a.tolist()) for a in row.arrays] == [("f4", [[1.5, 2]]), ("i4", [7])]
    with pytest.raises(DataError, match="different numbers of rows"):
        read(graph, {"input_0": [[1, 2], [3, 4]], "input_1": [7]})
    with pytest.raises(DataError, match=r"column 3: 7\.5 is not int32"):
        read(graph, saved("1,2,7.5"))


def test_real_values_round_away_from_zero_and_saturation_is_counted():
    rows = read(BYTES, [[0.25, -0.25, 58.5], [59, -1e30, -69]])
    assert values(rows) == [[11, 9, 127], [127, -128, -128]]
    assert [row.saturated for row in rows] == [0, 2]


def test_raw_values_are_kept_or_refused(saved):
    assert values(read(BYTES, saved("-128,0,127"), raw=True)) == [[-128, 0, 127]]
    assert values(read(BYTES, saved(b"\x80\x00\x7f", "a.dat"))) == [[-128, 0, 127]]
    with pytest.raises(DataError, match="line 1, column 3: 128 is not int8"):
        read(BYTES, saved("1,2,128"), raw=True)


def test_float_bytes_are_not_taken_for_four_rows_of_int8(saved):
    path = saved(np.array(ROWS, "<f4").tobytes(), "a.bin")
    with pytest.raises(DataError, match="may hold float32 or int8"):
        read(BYTES, path)
    assert len(read(BYTES, path, raw=True)) == 8


def test_wildcards_that_the_shell_has_not_expanded(tmp_path, saved):
    for number, name in enumerate(["a10.csv", "a9.csv", "b.csv", "deep/er/a1.csv", "a[9].csv"]):
        saved(f"{number},0,0", name)

    def firsts(*patterns):
        return [row[0] for row in values(read(FLOATS, [tmp_path / each for each in patterns]))]

    assert firsts("a[0-9]*.csv", "?.csv") == [1, 0, 2]
    assert firsts("**/a1*.csv") == [0, 3]
    assert firsts("d*") == [3]
    assert firsts("a[9].csv") == [4]  # a file of that very name comes before the pattern
    with pytest.raises(DataError, match=r"\*\.png: no file matches it"):
        firsts("*.png")


def test_no_data_in_a_folder_is_passed_over(tmp_path, saved):
    (tmp_path / "set/7").mkdir(parents=True)
    for name in ("set/7/license.jpg", "set/7/j.jfif"):
        Image.new("L", (2, 2)).save(tmp_path / name)
    (tmp_path / "set/8").symlink_to(tmp_path / "set/7")
    (tmp_path / "set/7/up").symlink_to(tmp_path / "set")
    rows = read(GREY, tmp_path / "set", pixel_range=(0, 1))
    assert [row.label for row in rows] == ["7", "7", "8", "8"]
    saved("", "set/7/photo.heic")
    with pytest.raises(DataError, match=r"photo\.heic and 1 more, of a kind that"):
        read(GREY, tmp_path / "set")


def test_folders_give_labels_and_skip_clutter(tmp_path, saved):
    for name in ("up/10.csv", "up/9.csv", "down/deep/a.csv", "idle.3f.csv", "no_2.csv"):
        saved("1,2,3", name)
    for name in ("labels.txt", "up/._9.csv", "up/Thumbs.db", ".git/a.txt"):
        saved("clutter", name)
    assert [row.label for row in read(FLOATS, tmp_path)] == ["down", None, None, "up", "up"]
    rows = read(chain(operator("TANH", FLOATS.inputs, tensor((1, 3), "float32"))), tmp_path)
    assert [row.label for row in rows] == ["down", "idle", "no", "up", "up"]
    assert rows[-1].source.endswith("10.csv:1")
