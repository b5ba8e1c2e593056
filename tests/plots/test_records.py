import numpy as np
import pytest

import siggen
from siggen import design, plots
from siggen.plots._records import BLOCK


def test_a_long_record_keeps_its_peaks_at_their_times():
    y = np.zeros(2 * BLOCK + 10)
    y[[BLOCK - 1, 2 * BLOCK + 5]], y[100:9000] = (7, -3), np.nan
    line = siggen.Data(np.ones(len(y)), y, 100).plot().axes[1].lines[0]
    t, drawn = line.get_data()
    assert len(t) <= 4100
    assert (t[np.nanargmax(drawn)], t[np.nanargmin(drawn)]) == ((BLOCK - 1) / 100, (2 * BLOCK + 5) / 100)


def test_records_plot_and_show_themselves_in_a_notebook(tmp_path):
    signal = siggen.Signal([0, 1, 1], 2)
    data = siggen.Data([0, 1, 1, 0], [0, 0, 1, 2], 2, outputs=["<y>$_$"], units={"<y>$_$": "m"})
    for record, panels in ((signal, 1), (data, 2), (siggen.Run(signal, data), 2)):
        assert len(record.plot(tmp_path / "record.svg").axes) == panels
        assert "data:image/png" in record._repr_html_()
    assert "<y>" not in data._repr_html_()


def test_samples_plot_their_marginals():
    random = np.random.default_rng(0)
    samples = design.Samples(random.normal(size=(500, 2)), random.random((500, 6)), 400.0, "smc", 1000)
    assert [axes.get_xlabel() for axes in samples.plot().axes[:2]] == ["θ1", "θ2"]
    assert "500 draws" in samples._repr_html_()


def test_precision_is_projected_by_the_root_of_time():
    lines = plots.precision([4.0], {"k": [0.1], "lost": [np.inf]}, 0.01).axes[0].lines
    assert lines[1].get_xydata().tolist() == [pytest.approx([4, 10]), pytest.approx([400, 1])]
    assert lines[-1].get_ydata() == [1, 1]


@pytest.mark.parametrize("size", [1e-7, 3e-3, 9e4])
def test_no_label_leaves_its_figure(size):
    t = np.arange(1.0, 50)
    wave, names = size * np.sin(t)[:, None], ["y1_b1_u2", "spring_constant", "c"]
    for figure in (
        plots.outputs(t, wave, wave, [plots.FreeRun("arx", wave, [99.0])] * 3, ["valve"], ["level"]),
        plots.signal(t, wave, True, t * size, np.abs(wave)),
        plots.precision([size], dict.fromkeys(names, (size,)), 0.01),
        plots.correlation_matrix(np.eye(3), names),
    ):
        drawn = figure.get_tightbbox()
        assert (drawn.min >= 0).all()
        assert (drawn.max <= figure.get_size_inches()).all()
