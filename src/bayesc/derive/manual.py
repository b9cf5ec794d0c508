"""Writes the manual's page of conjugate pairs: python -m bayesc.derive.manual > docs/pairs.md"""

from bayesc.derive import lookup

_INTRODUCTION = """\
# Conjugate pairs

This page is what `bayesc lookup` prints, and a test keeps it so. No pair is entered anywhere: the kernel check proposes
each one from the families' densities, and the planner solves it. `bayesc lookup FAMILY` adds the evidence, the
hyperparameters as pseudo-data and the Jeffreys priors.

A pair also holds under any spelling of the same algebra, and for each of these:

- a known multiple of the unknown (`Poisson(rate * hours)`), its inverse (`Laplace(mu, 1 / x)`), or a mean that is
  affine in Normal unknowns, which is linear regression
- a prior that is a special case of the one listed (`Exponential` for `Gamma`), truncated, mixed or flat
- a monotone function of the unknown that has the prior listed (`Binomial(n, pct / 100)`)
- several likelihoods on one unknown, weighted rows, and an unknown for each group
"""


def page() -> str:
    table = lookup.of_all()
    *sections, key = table.sections
    blocks, family = [_INTRODUCTION, "In the formulas:\n", "".join(f"- {line.words}\n" for line in key.lines)], None
    for (_, lines), pair in zip(sections, table.facts["pairs"], strict=True):
        if pair["family"] != family:
            family = pair["family"]
            blocks.append(f"## {family}\n")
        start = next(i for i, line in enumerate(lines) if line.words == "posterior")
        formulas = "".join(f"{line.words:12}{line.text}\n" for line in lines[start:])
        blocks.append(f"`{pair['spec']}`\n\n```text\n{formulas}```\n")
    return "\n".join(blocks)


if __name__ == "__main__":
    print(page(), end="")
