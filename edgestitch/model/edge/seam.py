"""From what the network reads in a tile to a seam: what each place costs, and the side each cell is on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from edgestitch.model.edge.cues import Cells, blur
from edgestitch.model.edge.objects import parted, shortfalls
from edgestitch.model.edge.search import cheapest_seam, sum_to_left

BAND = 2
"""Rows of cells that share one place of the seam. It divides the search's steps, which run one by one."""
FAINTEST_STREAK = 0.06


@dataclass(frozen=True)
class Prices:
    """What a seam pays, where cutting past one cell in which the views have nothing in common costs 1."""

    length: float = 0.002
    """Passing any cell. It keeps noise from steering the seam, and the seam straight beyond the overlap."""
    sideways: float = 2.5
    """A cut along a row, against one down a column. Things stand upright, so it breaks more of them."""
    border: float = 10.0
    """Running by the overlap's border, where there is no room to blend, as a multiple of the cut there."""
    off_centre: float = 0.0002
    """Running at the border and not down the middle, for each row. It settles ties."""
    hiding: float = 2.5
    """Losing a row of a near object. At more, a misread kerb can pull the seam through a post."""
    swallowing: float = 4.0
    """More for that if both cameras see it, as either alone would have shown it."""
    parting: float = 10.0
    """Each cell of a near object whose two copies the seam runs closely between."""
    tearing: float = 20.0
    """Running sideways through a cell of something upright, which would set its top beside its bottom."""
    moving: float = 0.03
    """Giving a cell to the other camera than in the last frame, as a multiple of the cut there."""
    staying: float = 0.4
    """The share taken off a cut that was there in the last frame."""


def choose_sides(cut: Tensor, objects: Tensor, cells: Cells, prices: Prices) -> Tensor:
    """1 for the cells that A shows and -1 for B's.

    `cut` is how much a seam through each cell would show, and `objects` comes from `near_objects`.
    """
    inside, last = cells.inside(), cells.last_sides()
    # Squared, since one glaring cut is worse than many faint ones.
    cut = (cut.clamp(max=1.2).square() + prices.length) * inside
    wants_a = cut * (prices.border * blur(cells.owner, 1.5) + prices.moving * last)
    hidden, swallowed = shortfalls(objects, cells)
    stay = (
        _between(cut, pad(cut, (1, -1)), last - pad(last, (1, -1)), prices)
        + prices.hiding * hidden
        + prices.swallowing * swallowed
        + prices.parting * parted(objects)
        + prices.off_centre * (2 * cells.feather - 1) ** 2
        - sum_to_left(wants_a)
    )
    above, below = slice(BAND - 1, -1, BAND), slice(BAND, None, BAND)
    upright = _upright(cut, objects) * inside
    cross = _between(cut[:, :, above], cut[:, :, below], last[:, :, above] - last[:, :, below], prices)
    cross = prices.sideways * cross + prices.tearing * upright[:, :, above].minimum(upright[:, :, below])
    places = cheapest_seam(BAND * avg_pool2d(stay, (BAND, 1)), cross + prices.length)
    columns = torch.arange(int(cut.shape[3]), device=cut.device, dtype=cut.dtype)
    sides = (2 * (places.unsqueeze(1).to(cut.dtype) - columns) - 1).clamp(-1, 1)
    sides = interpolate(sides, scale_factor=(BAND, 1), mode="bilinear")
    return (sides + 4 * cells.owner).clamp(-1, 1)


def _upright(cut: Tensor, objects: Tensor) -> Tensor:
    """The near objects, and the posts that are too thin to be read as such but show as streaks of dear cuts.

    Blurring down the columns bridges the rows in which one matches its background.
    """
    streaks = (blur(cut, 0.3, down=8) - blur(cut, 2, down=8) - FAINTEST_STREAK).relu()
    return blur(objects.sum(dim=1, keepdim=True), 1.5, down=6) + 2 * streaks


def _between(cut: Tensor, neighbour: Tensor, last_step: Tensor, prices: Prices) -> Tensor:
    """The cost of parting two cells: the harmonic mean, which is 0 if either lies outside the overlap."""
    return 2 * cut * neighbour / (cut + neighbour + 1e-6) * (1 - prices.staying / 2 * last_step.abs())
