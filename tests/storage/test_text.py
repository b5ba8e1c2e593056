import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siggen
from siggen.core.errors import InputError
from siggen.storage import _text

ROWS = [(k / 4, (-1) ** k * 1.5, 1000.125 + 7 * k) for k in range(30)]
U, Y = np.array(ROWS)[:, 1:].T


def rows(pattern, source=ROWS):
    return "".join(pattern.format(*row, k=k) + "\n" for k, row in enumerate(source))


def values(table):
    return np.column_stack(list(table.channels.values()))


@given(
    numbers=st.lists(st.tuples(*[st.floats(-1e9, 1e9, width=32)] * 2), min_size=4, max_size=12),
    separator=st.sampled_from([",", ";", "\t", " ", "   ", "|", ", "]),
    comma=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    case=st.sampled_from([str, str.upper, str.lower]),
    title=st.sampled_from([[], ["Messung Nr. 7"], ["Rig 2, 2024-03-01", "", "Operator: ü"]]),
    blank=st.integers(0, 12),
    spelling=st.sampled_from(["{!r}", "{:.17e}", "{:+.17E}"]),
)
def test_a_table_gives_the_same_numbers_however_it_is_saved(
    tmp_path_factory, numbers, separator, comma, end, encoding, case, title, blank, spelling
):
    def cell(number):
        text = spelling.format(number)
        text = text.replace(".", ",") if comma else text
        return f'"{text}"' if comma and "," in separator else text

    lines = [separator.join(map(cell, (k / 16, *row))) for k, row in enumerate(numbers)]
    lines.insert(blank, "")
    heading = separator.join(map(case, ["Time(ms)", "Drive(mV)", "Höhe"]))
    path = tmp_path_factory.mktemp("saved") / "file.csv"
    path.write_bytes(end.join([*title, heading, *lines]).encode(encoding))
    table = siggen.read(path)
    assert list(table.channels) == [case("Drive"), case("Höhe")]
    assert table.rate == 16000
    np.testing.assert_allclose(values(table), np.array(numbers) * [1e-3, 1], rtol=1e-15)


@given(st.text('0123456789.,;-eE: \t\n"#abT/', max_size=120))
def test_any_text_is_read_or_refused_without_a_crash(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("noise") / "file.csv"
    path.write_text(text)
    try:
        table = siggen.read(path)
    except InputError as error:
        cause = error.__context__.__cause__ if error.__context__ else None
    else:
        cause = None
        assert str(table)
    assert cause is None


MAKERS = {
    "LeCroy": "LECROYHDO,1,Waveform\nSegments,1,SegmentSize,30\nSegment,TrigTime,TimeSinceSegment1\n"
    "#1,28-Dec-2020 13:34:10,0\nTime,u,y\n" + rows("{},{},{}"),
    "Rohde & Schwarz": "in s,u in V,y in V\n" + rows("{:.4E},{},{}"),
    "Yokogawa": '"Model","DL"\n"TraceName","u  ","y  "\n"BlockSize",30,30\n"VUnit","V ","V "\n'
    '"SampleRate",4.0,4.0\n"HResolution",2.5E-01,2.5E-01\n"HOffset",0,0\n\n' + rows(",{1},{2}"),
    "Rigol, step in the heading": "u,y,t0 = -1e-03, tInc = 2.5e-01,\n" + rows("{1},{2},,"),
    "Rigol, step under the heading": "X,u,y,Start,Increment,\nSequence,Volt,Volt,0,2.5e-01\n"
    + rows("{k},{1},{2},"),
    "Campbell": '"TOA5","site","CR1000"\n"TIMESTAMP","u","y"\n"TS","V","degC"\n"","Smp","Avg"\n'
    + rows('"2024-03-01 10:00:{:05.2f}",{},{}'),
    "Moku": "% Data logger\n% Acquisition rate: 4 Hz\n% Time (s), u (V), y (V)\n" + rows("{}, {}, {}"),
    "numpy.savetxt": "# t,u,y\n" + rows("{:.18e} {:.18e} {:.18e}"),
    "aligned columns": "Time (s)   u (deg C)   y [l/s]\n--------   ---------   -------\n"
    + rows("{:8} {:11} {:9}"),
    "Markdown": "| t | u | y |\n|---|---|---|\n" + rows("| {} | {} | {} |"),
    "serial plotter": "Booting, 115200 baud\n" + rows("t:{},u:{},y:{}"),
    "settings in comments": "# Sampling rate = 0.004 kHz\nu,y\n" + rows("{1},{2}"),
    "settings as a table": "rate,gain\n4,2\n\ntime,u,y\n" + rows("{},{},{}"),
    "two blocks of settings beside": rows('{3},{4},,{0},{1},,{3},{5},,{0},{2}', [
        (*row, *side) for row, side in zip(ROWS, [("Sample Interval", 0.25, 0.25), ("Source", "u", "y"),
        ("Horizontal Units", "s", "s")] + [("", "", "")] * 27, strict=True)]),
    "date and time apart": "Datum;Uhrzeit;u;y\n" + rows("01.03.2024;10:00:{:05.2f};{};{}"),
    "units in the cells": "t,u,y\n" + rows("{} s,{} V,{} rpm"),
    "summary row": "time,u,y\n" + rows("{},{},{}") + "Mean,0,1101.6\n",
    "headings repeated": "t,u,y\n" + rows("{},{},{}", ROWS[:9]) + "t,u,y\n" + rows("{},{},{}", ROWS[9:]),
    "stopped in mid-line": "time,u,y\n" + rows("{},{},{}") + "7.5,1.",
    "GW Instek": "".join(f"{key},{a},{key},{b},\n" for key, a, b in [("Source", "u", "y"),
        ("Horizontal Units", "S", "S"), ("Waveform Data", "", "")]) + rows("{0},{1},{0},{2},"),
    "notes beside": "t,u,y,,Gain,3.2\n" + rows("{},{},{},,,").replace(",,,\n0.75", ",,Mean,0.2\n0.75"),
    "Owon": "Time interval\t:,250.0mS,250.0mS\n\nu,y\n" + rows("{1},{2}"),
    "Tektronix, units beside": '"Record Length",30,"Points",0,{},{}\n'.format(*ROWS[0][1:]).replace(
        '"Record', '"",,,time,u,y\n"Record') + rows('"",,,{},{},{}', ROWS[1:]),
    "Graphtec": "Date&Time,ms,u,y\n" + "".join(
        f"2024/03/01 10:00:{int(t):02},{t % 1 * 1000:.0f},{u:=+7},{y:=+12}\n" for t, u, y in ROWS),
    "descriptions under the names": "Time\tu\ty\ns\tV\tmm\n" + "gain = 1\t" * 3 + "\n" + rows("{}\t{}\t{}"),
    "LTspice, stepped": "time\tu\ty\nStep Information: R=1K  (Run: 1/2)\n" + rows("{}\t{}\t{}"),
    "ngspice": "time    u    y\n------------\n" + rows("{}\t{}\t{}\t"),
    "SI prefixes": "t,u,y\n0,1.5,1000125m\n" + "".join(f"{t * 1000:g}m,{u},{y}\n" for t, u, y in ROWS[1:]),
    "Arduino's monitor": rows("10:00:{:06.3f} -> u:{},y:{}"),
    "Tera Term": rows("[2024-03-01 10:00:{:06.3f}] u={} y={}"),
    "Python's logging": "".join(
        f"2024-03-01 10:00:{int(t):02},{t % 1 * 1000:03.0f} INFO u={u} y={y}\n" for t, u, y in ROWS),
    "printed tuples": "t, u, y\n" + rows("({}, {}, {})"),
    "JSON lines": rows('{{"time": {}, "u": {}, "y": {}}}'),
    "pandas, elapsed": ",u,y\n" + rows("0 days 00:00:{:09.6f},{},{}"),
    "a row a channel": "".join(
        f"{name},{str(cells)[1:-1]}\n" for name, cells in zip("tuy", np.array(ROWS).T.tolist(), strict=True)),
    "one tag after another": "Source,Time,Value\n" + rows("u,{0},{1}") + rows("y,{0},{2}"),
    "LabVIEW in segments": "LabVIEW Measurement\t\n***End_of_Header***\t\n\n" + "".join(
        "Channels\t2\t\nSamples\t15\t15\nDelta_X\t0.25\t0.25\n***End_of_Header***\t\t\nX_Value\tu\ty\tComment\n"
        + rows("\t{1}\t{2}", part) for part in (ROWS[:15], ROWS[15:])),
}  # fmt: skip


@pytest.mark.parametrize("maker", MAKERS)
def test_other_makers_layouts_open(read_text, maker):
    table = read_text(MAKERS[maker])
    assert list(table.channels) == ["u", "y"]
    assert table.rate == 4
    np.testing.assert_array_equal(values(table), np.c_[U, Y])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234,5;2\n3,5;4\n", [[1234.5, 2], [3.5, 4]]),
        ('a,b\n"1,234.5",2\n3.5,4\n', [[1234.5, 2], [3.5, 4]]),
        ("a;b\n1\u202f234,5;−2\n3;4\n", [[1234.5, -2], [3, 4]]),
        ("a;b\n0.5;1,5\n0.75;2,5\n", [[0.5, 1.5], [0.75, 2.5]]),
        ("a b\n1234,5 2,3456\n1,5 200,5\n", [[1234.5, 2.3456], [1.5, 200.5]]),
        ("1.5D+02 2\n3 4\n", [[150, 2], [3, 4]]),
        ("a\n1,05\n2,5\n", [[1.05], [2.5]]),
        ("a,b\n1,ON\n2,off\n", [[1, 1], [2, 0]]),
        ("a,b\n900 mV,1\n1.2 V,2\n", [[0.9, 1], [1.2, 2]]),
        (",0,1\n0,0.5,2\n1,0.25,3\n", [[0, 0.5, 2], [1, 0.25, 3]]),
        ("a,b\n-,-\n1,2\n3,4\n", [[1, 2], [3, 4]]),
        (
            "a,b\nERR,2.5\n3,4\n5,\n7,8\nn/a,NaN\n1,9.9E+37\n",
            [[np.nan, 2.5], [3, 4], [5, np.nan], [7, 8], [np.nan] * 2, [1, np.inf]],
        ),
    ],
)
def test_numbers_as_people_write_them(read_text, text, expected):
    np.testing.assert_allclose(values(read_text(text)), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;900\n950;1.100\n", r"'1\.234' may have a decimal mark.*--decimal"),
        ("a\n1,5\n2,25\n", "may separate columns or mark decimals"),
        ("a,b\n1,5,2,5\n2,25,3,5\n", "may separate columns or mark decimals"),
        ("a,b\n1,2\n3,4.5.6\n5,6\n", "line 3 has '4.5.6' in column 'b'"),
        ("a,b\nabout 1,2\n3,4\n5,6\n", "line 2 has 'about 1'"),
        ("a,b\n1,2\n3,4,5,6\n5,6\n", "line 3 has 4 cells"),
        ("1 2 3\n4 5\n6 7 8\n", "line 2 has 2 cells"),
        ("a,b\n" + "1,2\n" * 5 + "c,d\n3,4\n", "second table starts at line 7"),
        ("when,a\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n", "day or its month first"),
        ("a,b\n1 V,2\n3 A,4\n", "line 3 has '3 A' in a column of V"),
        ("Record Length,500\nt,a\n0,1\n1,2\n2,3\n", "claims 500 samples and it holds 3"),
        ("t\tu\n" + rows("{k};25\t1;5"), "cut at their decimal commas"),
        ("LabVIEW Measurement\nX_Value\tu\tComment\n" + rows('"\t{k}","25"'), "cut at their decimal commas"),
        ("a,b\n", "no table of numbers"),
        ("", "is empty"),
        (("1," * 3000 + "\n") * 3 + "a,b\n", "3001 columns, above the limit"),
        ("1" * 500_000, "line past the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_what_a_file_cannot_tell_is_named(read_text, text, message):
    with pytest.raises(InputError, match=rf"file\.csv: .*{message}"):
        read_text(text)


def labview(mark, count=30):
    top = "LabVIEW Measurement\t\nY_Unit_Label\tV\tN\t\nDelta_X\t0.25\t0.25\t\nX_Value\tu\ty\tComment\n"
    return (top + rows("\t{1}\t{2}") * (count // 30)).replace(".", mark).splitlines()


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("count", [30, 9000])
def test_commas_that_end_labviews_lines_are_passed_over(read_text, mark, count):
    table = read_text("".join(f"{line},\n" for line in labview(mark, count)))
    assert (table.rate, dict(table.units)) == (4, {"u": "V", "y": "N"})
    np.testing.assert_array_equal(values(table), np.tile(np.c_[U, Y], (count // 30, 1)))


@pytest.mark.parametrize("mark", ".,")
def test_a_column_added_to_labviews_table_with_commas_is_named(read_text, mark):
    cut = (line.partition(",") for line in labview(mark))
    with pytest.raises(InputError, match=r"',checked'.* was added with commas"):
        read_text("".join(f"{first},checked{comma}{rest}\n" for first, comma, rest in cut))


def test_a_scopes_unit_stays_when_its_columns_are_reversed(read_text):
    settings = ",s,Horizontal Units\n,0,Horizontal Delay\n,V,Vertical Units\n,0,Vertical Offset\n,,\n"
    table = read_text(settings + "CH2,CH1,TIME\n" + rows("{2},{1},{0}"))
    assert (table.rate, dict(table.units)) == (4, {"CH2": "V", "CH1": "V"})


def test_headings_stay_with_their_columns(read_text):
    numbered = read_text('"u","y"\n' + "".join(f'"{k}",{u},{y}\n' for k, (_, u, y) in enumerate(ROWS, 1)))
    np.testing.assert_array_equal([numbered.channels["u"], numbered.channels["y"]], [U, Y])
    assert list(read_text("x[0],x[1]\n" + rows("{1},{2}")).channels) == ["x[0]", "x[1]"]
    assert list(read_text("# rows: 30\n# columns: 2\n" + rows(" {1} {2}")).channels) == ["1", "2"]
    assert len(read_text("; Sample Rate 4\n; Channels 2\n" + rows("{} {} {}"))) == 30
    assert read_text("a,b\n2m,1\n3.5m,2\n").units == {"a": "m"}


def test_options_say_what_a_file_cannot(read_text):
    assert values(read_text("a;b\n1.234;900\n950;1.100\n", decimal=",")).tolist() == [
        [1234, 900],
        [950, 1100],
    ]
    assert values(read_text("a\n1,5\n2,25\n", decimal=",")).tolist() == [[1.5], [2.25]]
    assert list(read_text("a,b\n1,2\n1,2\n1,2\nc,d\n3,4\n5,6\n", lines=(5, 7)).channels) == ["c", "d"]
    assert "ток" in read_text("ток,b\n1,2\n", saved_as="cp1251", encoding="cp1251").channels
    assert np.isnan(read_text("a\n1\n-9999\n", missing=-9999).channels["a"][1])
    assert len(read_text("Record Length,500\nt,a\n0,1\n1,2\n2,3\n", partial=True)) == 3
    with pytest.raises(InputError, match="Unknown encoding 'ansi2'"):
        read_text("1\n", encoding="ansi2")
    with pytest.raises(InputError, match="Did you mean 'decimal'"):
        read_text("1\n", decimals=",")


@pytest.mark.parametrize("small", [0, 1 << 30], ids=["polars", "numpy"])
@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("t,u,y", "{},{},{}"),
        ("t,u,y,", "{} , {} , {} ,"),
        ("t u y", "  {:9}\t {:9}   {:9} "),
        ("t;u;y", "{};{};{}"),
        ("stamp,mode,u,y", "2024-03-01T10:{m:02}:{s:06.3f}Z,auto,{1},{2}"),
    ],
)
def test_the_fast_parsers_agree_with_the_careful_one(read_text, monkeypatch, small, heading, pattern):
    for name, size in (("SMALL", small or 200), ("HEAD", 500), ("PIECE", 2000)):
        monkeypatch.setattr(_text, name, size)
    expected = np.random.default_rng(0).normal(size=(600, 2))
    lines = [pattern.format(k / 4, *row, m=k // 240, s=k / 4 % 60) for k, row in enumerate(expected.tolist())]
    lines[300:300] = ["", "# the pump was restarted", heading]
    text = "\n".join([heading, *lines, "End of file"])
    table = read_text(text.replace(".", ",") if ";" in heading else text)
    np.testing.assert_array_equal(values(table), expected)
    assert table.rate == 4
    assert any("line 304" in note for note in table.notes)


@pytest.mark.parametrize("small", [200, 1 << 30], ids=["polars", "numpy"])
def test_marks_that_first_appear_late_are_read_right(read_text, monkeypatch, small):
    for name, size in (("SMALL", small), ("HEAD", 100), ("PIECE", 100)):
        monkeypatch.setattr(_text, name, size)
    table = read_text("a;b\n" + "1;2\n" * 100 + "1,5;2,5\n" * 100 + "1.234;2\n")
    assert table.channels["a"][[0, 150, -1]].tolist() == [1, 1.5, 1234]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("padding", ["\0" * 400, "\x1a"])
def test_a_loggers_padding_hides_no_encoding(read_text, encoding, padding):
    table = read_text("t (µs),u,y\n" + rows("{},{},{}") + padding, saved_as=encoding)
    assert table.rate == 4e6
    np.testing.assert_array_equal(table.channels["y"], Y)


@pytest.mark.parametrize("step", [1, -1])
def test_settings_beside_the_table_may_run_either_way(read_text, step):
    settings = [
        ("Sample Interval", "0.25"),
        ("Source", "CH1"),
        ("Vertical Units", "mV"),
        ("Horizontal Units", "s"),
    ]
    settings += [("", "")] * len(ROWS)
    lines = [[*setting, "", str(t), str(y), ""] for setting, (t, _, y) in zip(settings, ROWS, strict=False)]
    table = read_text("".join(",".join(line[::step]) + "\n" for line in lines))
    assert (table.rate, table.units) == (4, {"CH1": "V"})
    np.testing.assert_allclose(table.channels["CH1"], Y / 1000)
