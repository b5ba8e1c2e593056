"""Dead times that are longer than the memory of the long ARX model."""

import math

import numpy as np

from siggen.identify._colour import whitened
from siggen.identify._records import Records
from siggen.identify._survey import DEPTH, Survey

LOOKED_AT = 30_000  # samples searched for long delays, and for feedback


def onsets(records: Records) -> list[int]:
    """For each input, a lag a little before it takes effect: 0 unless the dead time is long."""
    records = records.sample(LOOKED_AT)
    size = 1 << (len(records) * 3 // 2).bit_length()
    reach = min(min(map(len, records.parts)) // 3, records.data[0].period or len(records))
    news = np.array([fresh / (np.linalg.norm(fresh) or 1) for fresh in map(whitened, records.y)])
    first, spectra = [0] * len(records.u), np.fft.rfft(news, size)
    depth = min(DEPTH, len(records) // (8 * (len(records.u) + len(records.y))))
    for j, fresh in enumerate(map(whitened, records.u) if reach else ()):
        link = np.abs(np.fft.irfft(spectra * np.fft.rfft(fresh, size).conj(), size)[:, :reach]).max(axis=0)
        peak = int(np.argmax(link >= 0.8 * link.max()))  # the first, since a periodic input repeats it
        if peak > depth // 2 and link[peak] * math.sqrt(len(records)) > 4 * np.linalg.norm(fresh):
            trial = [*first[:j], peak - depth // 2, *first[j + 1 :]]
            early, late = (Survey(records, lags, skip=max(trial)) for lags in (first, trial))
            if (early.variance - late.variance) * late.count > 10 + 2 * math.sqrt(2 * depth):
                first = trial
    return first
