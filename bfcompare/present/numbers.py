"""Print numbers with as many digits as their errors allow, however large their logs."""

import math

_MOST_DIGITS = 6


def with_error(value: float, error: float) -> str:
    """A number and its error, which keeps two digits if the first is a one."""
    if not (math.isfinite(value) and math.isfinite(error)) or error == 0:
        return f"{value:.{_MOST_DIGITS}f}" + ("" if error == 0 else f" ± {error:g}")
    decimals = min(max(-math.floor(math.log10(error / 1.95)), 0), 9)
    return f"{value:.{decimals}f} ± {max(error, 10.0**-decimals):.{decimals}f}"


def from_log(log: float, mcse: float = 0.0) -> str:
    """``exp(log)``, with the error that `mcse`, the error of the log, implies."""
    if not math.isfinite(log):
        return "undefined" if math.isnan(log) else f"{math.exp(log):g}"
    mcse = mcse if mcse > 10.0**-_MOST_DIGITS or mcse == 0 else 10.0**-_MOST_DIGITS
    exponent = (
        0 if -7 < log < 11.5 and mcse < 10 * math.exp(-log) else math.floor(log / math.log(10))
    )
    mantissa = math.exp(log - exponent * math.log(10))
    suffix = f"e{exponent:+d}" if exponent else ""
    if mcse == 0:
        return (
            f"{mantissa:.{_MOST_DIGITS}g}{suffix}"
            if abs(log) > 11.5 or log < 0
            else f"{math.exp(log):.6g}"
        )
    if mcse > 0.3:  # too wide for a symmetric error
        return f"{mantissa:.2g}{suffix} (log ± {mcse:.1f})"
    text = with_error(mantissa, mantissa * mcse)
    return f"({text}){suffix}" if exponent else text


def probability(log: float, mcse: float = 0.0) -> str:
    """A probability from its log, and the error of that log. Near one it never rounds to one."""
    if log > -1e-6:
        return "> 0.999999"
    return from_log(log, mcse)


def rough(log: float) -> str:
    """``exp(log)`` to three digits, for a sentence."""
    if not abs(log) > 11.5 or not math.isfinite(log):
        return f"{float(f'{math.exp(log):.3g}'):,g}"
    exponent = math.floor(log / math.log(10) + 2e-4)
    return f"{math.exp(log - exponent * math.log(10)):.3g}e{exponent:+d}"
