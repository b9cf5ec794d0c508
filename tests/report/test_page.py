"""The report, as a file and in a browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

import bayesc
from bayesc.report import formulas

LABELS = ["<script>document.title='ran'</script>", "$x_1$", "<img src=x>", "a&amp;b", "</svg></table>"]
SPEC = """# <h1>a comment</h1>
`<i>p</i>`[arm] ~ Beta(1, 1)
`$k$` ~ Binomial(10, `<i>p</i>`[arm])
"""
CHROMIUM = shutil.which("chromium")

# Reads the report as the browser laid it out, in a frame as narrow as a phone.
INSPECTOR = """<iframe src="report.html" width="360" onload="
  const page = this.contentDocument, texts = query => [...page.querySelectorAll(query)].map(e => e.textContent);
  document.querySelector('output').textContent = JSON.stringify({
    title: page.title, cells: texts('td'), drawn: texts('svg text'), typeset: texts('math').join(' '),
    intruders: page.querySelectorAll('script, img, i').length, headings: texts('h1'),
    cut: [...page.querySelectorAll('.wide:has(table)')].filter(e => e.scrollWidth > e.clientWidth).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><output></output>"""


@pytest.fixture(scope="module")
def posterior():
    return bayesc.compile(SPEC).fit({"arm": LABELS, "$k$": [1, 2, 3, 4, 5]}, seed=7)


@pytest.fixture(scope="module")
def report(posterior, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    posterior.report(path)
    return path


def test_it_has_every_section_and_fetches_nothing(report):
    html = report.read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", html) == [
        "Posterior", "Model", "Data", "Derivation", "Checks", "To repeat it"
    ]  # fmt: skip
    assert "seed=7" in html
    assert all(target.startswith(("#", "data:")) for target in re.findall(r'(?:href|src)="([^"]*)"', html))


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_labels_stay_text_in_a_browser(report):
    (report.parent / "inspector.html").write_text(INSPECTOR, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"),
        f"--user-data-dir={report.parent / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    address = (report.parent / "inspector.html").as_uri()
    dump = subprocess.run([CHROMIUM, *flags, address], capture_output=True, encoding="utf-8", timeout=120, check=True)
    seen = json.loads(unescape(re.search("<output>(.*)</output>", dump.stdout, re.DOTALL)[1]))
    assert set(seen["cells"]) >= {f"<i>p</i>[{label}]" for label in LABELS}
    assert set(seen["drawn"]) >= {*LABELS, "$k$"}
    assert "<i>p</i>" in seen["typeset"]
    assert "$k$" in seen["typeset"]
    assert seen["headings"] == [seen["title"]] == ["<h1>a comment</h1>"]
    assert seen["intruders"] == seen["overflow"] == seen["cut"] == 0


def test_a_notebook_gets_escaped_tables(posterior):
    for html in (posterior._repr_html_(), posterior.model._repr_html_()):
        assert "&lt;i&gt;p&lt;/i&gt;" in html
        assert "<script>" not in html
    assert posterior.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_formula_cannot_carry_markup():
    html = formulas.mathml(r"\text{<script>\$\{a\}\textbackslash{}\&lt;} < \alpha")
    assert ">&lt;script&gt;${a}\\&amp;lt;<" in html
    assert "α" in html


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        (lambda model: model.fit(), "sum(y)"),
        (lambda model: model.fit({"y": [1, 2]}).update({"y": [4]}), "Gamma(9, rate=4)"),
        (lambda model: model.fit_by("site", {"site": ["a", "b"], "y": [1, 2]}), "site = b"),
        (lambda model: model.fit({"y": [1, 2]}, method="mcmc", draws=8, seed=1), "Accuracy check failed"),
    ],
)
def test_every_kind_of_answer_has_a_report(tmp_path, fit, expected):
    fit(bayesc.compile("lam ~ Gamma(2, 1); y ~ Poisson(lam)")).report(tmp_path / "report.html")
    assert expected in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_report_is_not_written_over_a_spec(posterior, tmp_path):
    with pytest.raises(bayesc.BayesError, match=r"\.html"):
        posterior.report(tmp_path / "model.bayes")


@pytest.mark.parametrize(
    ("comment", "title", "expected"),
    [
        ("# Is A vs. B close? The counts are made up.\n", None, "Is A vs. B close?"),
        ("# -----\n# A title that runs\n# on.\n# run: bayesc run\n", None, "A title that runs on"),
        ("# A comment\n", "Rates & <odds>", "Rates &amp; &lt;odds&gt;"),
        ("", None, "A Bayesian analysis"),
    ],
)
def test_it_leads_with_the_answer(tmp_path, comment, title, expected):
    post = bayesc.compile(comment + "p ~ Beta(1, 1); k ~ Binomial(1, p); high = P(p > 0.5)").fit({"k": 1})
    post.report(tmp_path / "report.html", title=title)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    places = [html.index(part) for part in (f"<h1>{expected}</h1>", ">0.75<", "<svg", "checks passed", "<pre>")]
    assert places == sorted(places)


def test_brackets_stretch_only_around_what_is_tall():
    assert 'stretchy="true"' not in formulas.mathml(r"f\left(g\left(x_i^2\right)\right)")
    assert formulas.mathml(r"f\left(\frac{g\left(x\right)}{2}\right)").count('stretchy="false"') == 2


def test_marginals_from_draws_have_no_chains_to_trace(tmp_path):
    spec = "R ~ LKJ(2, size=2); m ~ Normal(0, 5, size=2); s ~ HalfNormal(2, size=2); y ~ MvNormal(m, sd=s, corr=R)"
    rows = [[i % 3 + i / 4, i % 2 + i / 3] for i in range(12)]
    post = bayesc.compile(spec).fit({"y": rows}, seed=1)
    assert (post.method, [result.method for result in post.results]) == ("mcmc", ["grid"])
    post.report(tmp_path / "report.html")
    assert "mixed worst" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert post.to_arviz()["posterior"]["m"].shape == (4, 1000, 2)
