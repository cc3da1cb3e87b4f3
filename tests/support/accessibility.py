"""axe-core on the page as it stands, in both themes."""

from axe_playwright_python.sync_playwright import Axe


def assert_accessible(page):
    found = []
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        found += [
            f"{theme}: {violation['id']}: {node['html'][:200]}\n{node['failureSummary']}"
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"][:3]
        ]
    assert not found, f"{page.url}\n" + "\n".join(found)
