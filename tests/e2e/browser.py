"""Opens a page in headless Chromium, and says what it finds there."""

import html
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# A report allows no script of its own, so a page around it does the looking.
FRAME = """<!doctype html>
<iframe src="{url}" style="width:{width}px;height:800px;border:0"></iframe>
<pre id="found"></pre><script>
document.querySelector("iframe").onload = ({{target}}) => {{
  const page = target.contentDocument, view = target.contentWindow;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const style = view.getComputedStyle(page.body);
  const outside = (label) => {{
    const own = label.getBoundingClientRect(), box = label.closest("svg").getBoundingClientRect();
    return own.left < box.left - 1 || own.right > box.right + 1 || own.bottom > box.bottom + 1;
  }};
  document.getElementById("found").textContent = JSON.stringify({{
    text: page.body.innerText,
    panels: all("h3").map((each) => each.textContent),
    tags: [...new Set(all("*").map((each) => each.localName))],
    attributes: [...new Set(all("*").flatMap((each) => each.getAttributeNames()))],
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    cut_labels: all("svg text").filter(outside).map((each) => each.textContent),
    empty_lines: all("path.line").filter((each) => each.getTotalLength() == 0).length,
    fetched: view.performance.getEntriesByType("resource").length,
    colors: [style.color, style.backgroundColor],
  }});
}};
</script>"""


def look_at(page, width=1280, dark=False):
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        frame = Path(folder, "frame.html")
        frame.write_text(FRAME.format(url=Path(page).resolve().as_uri(), width=width))
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
        flags += [f"--blink-settings=preferredColorScheme={0 if dark else 1}", "--dump-dom"]
        done = subprocess.run(
            [chromium, *flags, frame.as_uri()], capture_output=True, text=True, timeout=60
        )
    found = re.search('<pre id="found">(.+?)</pre>', done.stdout, re.S)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))
