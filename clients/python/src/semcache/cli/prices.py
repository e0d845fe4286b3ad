"""The value of `--price`."""

import argparse
import re
from typing import NamedTuple


class Price(NamedTuple):
    per_million_tokens: float
    prefix: str
    suffix: str

    @classmethod
    def parse_option(cls, text: str) -> "Price":
        """Accepts a currency before or after the number, as in `$2.50` or `8元`."""
        match = re.fullmatch(r"([^\d.,-]*)(\d+(?:\.\d+)?|\.\d+)([^\d.,]*)", text.strip())
        if not match:
            raise argparse.ArgumentTypeError(f"expected a price such as 2.5 or 'USD 2.50', not {text!r}")
        return cls(float(match[2]), match[1], match[3])

    def format_cost(self, token_count: int) -> str:
        cost = token_count * self.per_million_tokens / 1e6
        return f"{self.prefix}{cost:,.{4 if 0 < cost < 0.01 else 2}f}{self.suffix}"
