import re
from html.parser import HTMLParser

from helpers.wide_study import FORMULA, LATEX_AND_HTML, UNUSUAL_NAME


class ParsedPage(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.texts, self.urls, self.tags = [], [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_render_page_escapes_names_and_embeds_all_resources(wide_report):
    source = (wide_report / "index.html").read_text()
    page = ParsedPage(source)
    assert {LATEX_AND_HTML, FORMULA, UNUSUAL_NAME, "<i>wide</i>"} <= set(page.texts)
    assert not {"i", "script"} & set(page.tags)
    assert source.count("<b>") == source.count("</b>")
    assert all(url.startswith(("data:", "#")) for url in page.urls)
    assert not re.search(r"url\(|@import", source)
    assert re.findall("<h2>(.*)</h2>", source)[:2] == ["Results", "Findings"]
