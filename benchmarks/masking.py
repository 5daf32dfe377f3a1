"""How the time of masking grows with the length of repetitive, worst-case texts."""

from functools import partial

from benchmarks.timing import measure_seconds
from thyroboard.cases.deidentification.text import mask_text

REPEATED_UNITS = ("Name: ", "Smith ", "1-", "1 ", "a", " ", "|", "de ", "张", "a@")


def main() -> None:
    for unit in REPEATED_UNITS:
        short_s, long_s = (
            measure_seconds(partial(mask_text, unit * (length // len(unit))))
            for length in (5_000, 50_000)
        )
        print(f"Ten times the length of {unit!r}: {long_s / short_s:.1f} times the time")


if __name__ == "__main__":
    main()
