import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from parsrecon.data.view import View
from parsrecon.reports.audit_figures import worst_region
from parsrecon.reports.figures import save_figure
from parsrecon.reports.plots import budget_figure
from parsrecon.reports.sheets import Panel, Strip, sheet
from tests.reports.test_summary import row

NAMES = ["W" * 90, "run:bart pics -S -R W:3:0:0.001 {kspace} {maps} {output}", r"_$\x$", "a"]


def assert_whole_and_apart(figure, artists):
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    boxes = [artist.get_window_extent(renderer) for artist in artists]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def letters(texts):
    return ["".join(text.split()) for text in texts]


@pytest.mark.parametrize("shape", [(8, 8), (40, 4), (4, 40)])
def test_no_label_of_a_sheet_is_clipped_or_covered(shape):
    panels = [Panel(np.ones(shape), name, is_map=True) for name in NAMES]
    figure = sheet([Strip(panels, " ".join(NAMES))] * 2, View())
    assert_whole_and_apart(figure, [*figure.texts, *figure.axes])
    assert letters(text.get_text() for text in figure.texts[1:5]) == letters(NAMES)


def test_no_label_of_a_plot_is_clipped_or_covered():
    figure = budget_figure([row(name) for name in NAMES])
    texts = figure.legends[0].get_texts()
    assert_whole_and_apart(figure, [*texts, *figure.axes])
    assert letters(text.get_text() for text in texts) == letters(NAMES)


@pytest.mark.parametrize("place", [(0, 0), (30, 61), (79, 20)])
def test_the_close_up_is_square_as_shown_and_holds_the_worst_change(place):
    change = np.full((80, 64), 0.01)
    change[place] = -1
    box = worst_region(change, View(is_transposed=True, aspect=2))
    assert (change[box].shape, change[box].min()) == ((32, 16), -1)


def test_a_compact_picture_keeps_its_greys(tmp_path, rng):
    noise = rng.random((64, 64))
    figure = sheet([Strip([Panel(noise), Panel(noise, is_map=True)])], View())
    paths = tmp_path / "exact.png", tmp_path / "compact.png"
    save_figure(figure, paths[0])
    save_figure(figure, paths[1], is_compact=True)
    exact, compact = (np.asarray(Image.open(path).convert("RGB"), int) for path in paths)
    errors, is_grey = np.abs(compact - exact), np.ptp(exact, axis=-1) == 0
    assert errors[is_grey].max() <= 1
    assert errors[~is_grey].mean() < 3
    assert paths[1].stat().st_size < paths[0].stat().st_size / 2
