import argparse
import csv
import statistics

import pytest

from support.places import SHARED
from support.ttnn_ops import op, tiled
from ttc.hardware.errors import InputError
from ttc.hardware.estimate import estimate
from ttc.hardware.targets import WORMHOLE
from ttc.tools import costs

HEADER = "arch,op,input_shapes,dtypes,memory,attrs,device_ns,note"
EXP = "wormhole_b0,Unary,1024x1024,BFLOAT16,DRAM_INTERLEAVED,op_type=EXP,40000,first"
EXP_NS = f"{estimate(op('exp', tiled(1024, 1024), input_tensor=tiled(1024, 1024)), WORMHOLE).kernel_ns:.0f}"
SILICON = SHARED / "data/silicon_ops.csv"


@pytest.fixture
def predict(tmp_path):
    def run(*lines, delimiter=","):
        source, output = tmp_path / "rows.csv", tmp_path / "out.csv"
        source.write_text("\n".join(lines))
        assert costs.run(argparse.Namespace(rows=source, output=output)) == 0
        return list(csv.reader(output.read_text().splitlines(), delimiter=delimiter))

    return run


def test_a_row_gets_the_compilers_estimate_and_keeps_its_cells(predict, capsys):
    other = EXP.replace("Unary", "GridSample")
    expected = [f"{HEADER},predicted_ns", f"{EXP},{EXP_NS}", f"{other},"]
    assert predict(HEADER, EXP, other) == [line.split(",") for line in expected]
    printed = capsys.readouterr().out
    assert "1 of 2 rows" in printed and "Not modelled: GridSample" in printed
    assert f"{abs(int(EXP_NS) / 40000 - 1):.1%}" in printed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("40000", ""),
        ("40000", "7"),
        ("Unary", "UnaryDeviceOperation"),
        ("Unary", "ttnn.exp"),
        ("wormhole_b0", " N150 "),
        ("BFLOAT16", "DataType::BFLOAT16"),
        ("1024x1024", '"[1, 1, 1024, 1024]"'),
    ],
)
def test_spelling_and_the_measured_time_change_nothing(predict, old, new):
    assert predict(HEADER, EXP.replace(old, new))[1][-1] == EXP_NS


def test_what_the_op_implies_need_not_be_given(predict):
    tilize = "bh,Tilize,64x64,BFLOAT16,DRAM_INTERLEAVED,,,"
    conv = "bh,Conv2d,4096x64|576x64,BFLOAT16,L1_HEIGHT_SHARDED|DRAM_INTERLEAVED,{},,"
    _, blank, given = predict(HEADER + ",layouts", tilize + ",", tilize + ",ROW_MAJOR")
    assert blank[-1] == given[-1] != "0"
    _, blank, given, other = predict(HEADER, *map(conv.format, ("", "window_hw=(3x3)", "window_hw=(1x1)")))
    assert blank[-1] == given[-1] != other[-1]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_file_from_a_spreadsheet(predict, delimiter):
    lines = ["\ufeffOur card", "", HEADER.upper().replace("_", " "), ",,,,,,,", EXP + "\r"]
    assert predict(*(line.replace(",", delimiter) for line in lines), delimiter=delimiter)[4][-1] == EXP_NS


def test_text_stays_text_and_a_second_run_changes_nothing(predict):
    first = predict(HEADER, *(EXP.replace("first", note) for note in ("=1+1", "@A1", "-2.5", "-A1")))
    assert [record[-2] for record in first[1:]] == ["'=1+1", "'@A1", "-2.5", "'-A1"]
    assert predict(*map(",".join, first)) == first


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1024x1024", "1024xN", "input_shapes '1024xN'"),
        ("wormhole_b0", "wormhol", "arch 'wormhol'"),
        ("BFLOAT16", "BFLOAT17", "dtypes 'BFLOAT17'"),
        ("DRAM_INTERLEAVED", "DISK", "memory 'DISK'"),
        ("40000", '"40,000"', "device_ns '40,000'"),
        ("40000", "-4", "device_ns '-4'"),
        ("Unary", "Matmul", "takes 2 operands"),
        ("first", "a,b", "'b' lies beyond"),
        ("first", '"open', "not valid CSV"),
    ],
)
def test_a_bad_cell_is_named_and_nothing_is_written(predict, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as raised:
        predict(HEADER, EXP, EXP.replace(old, new))
    assert raised.value.location.endswith("rows.csv:3")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("header", "message"), [("", "no header"), ("op,arch", "lacks"), (HEADER + ",op", "op twice")])
def test_a_bad_header_is_refused(predict, header, message):
    with pytest.raises(InputError, match=message):
        predict(header)


@pytest.mark.skipif(not SILICON.exists(), reason="needs the measured op times in ../shared/data")
def test_the_shipped_constants_fit_every_source(predict):
    header, *records = predict(SILICON.read_text())
    rows = [dict(zip(header, record)) for record in records]
    for source in {row["source"] for row in rows}:
        mine = [row for row in rows if row["source"] == source]
        errors = [abs(float(row["predicted_ns"]) / float(row["device_ns"]) - 1) for row in mine if row["predicted_ns"]]
        assert len(errors) >= 0.6 * len(mine), source
        assert statistics.median(errors) <= (0.15 if "gemm" in source else 0.35), source
