"""axe-core on the page as it stands, in both themes."""

from axe_playwright_python.base import AXE_SCRIPT

# Only the rules about colour can differ between the themes.
_OPTIONS = {"dark": {"runOnly": ["color-contrast", "link-in-text-block"]}, "light": {}}
_RUN = "options => axe.run({...options, resultTypes: ['violations']}).then(results => results.violations)"


def assert_accessible(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = []
    for theme, options in _OPTIONS.items():
        page.emulate_media(color_scheme=theme)
        found += [
            f"{theme}: {violation['id']}: {node['html'][:200]}\n{node['failureSummary']}"
            for violation in page.evaluate(_RUN, options)
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"][:3]
        ]
    assert not found, f"{page.url}\n" + "\n".join(found)
