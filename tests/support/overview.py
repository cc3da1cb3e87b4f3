"""Reading the overview's pages, and the lists that they link to."""

import re
from urllib.parse import urljoin

from tests.support.markup import links, words


def panels(person, page="", /, **query):
    """The markup of each panel, by its id."""
    response = person.pages.get(f"/p/default/overview/{page}", query)
    assert response.status_code == 200, response.text
    found = re.findall(r'<section id="([\w-]+)"[^>]*>(.*?)</section>', response.text, re.DOTALL)
    return dict(found, page=response.text)


def text(panel):
    return " ".join(words(panel.replace("><", "> <")).split())


def rows(panel):
    return [text(row) for row in re.findall(r"(?s)<tr>(.*?)</tr>", panel.partition("<tbody>")[2])]


def listed(person, url):
    """How many runs or requests a list holds, over all its pages."""
    page = person.pages.get(url)
    assert page.status_code == 200, url
    count = page.text.count('<tr id="run-') + len(page.context.get("cards") or ())
    following = links(page.text, "Older runs") + links(page.text, "Next page")
    return count + (listed(person, urljoin(url, following[0])) if following else 0)
