"""Reading and working a page by small scripts. Playwright's locators take longer than all else in a short test."""

from urllib.parse import parse_qsl, urlsplit


def of_each(page, selector, expression):
    """A JavaScript expression of `node`, for each element that matches."""
    return page.evaluate(f"selector => [...document.querySelectorAll(selector)].map(node => {expression})", selector)


def shown(page, selector):
    return of_each(page, selector, "node.textContent")


def visible(page, selector, expression="node.innerText"):
    """For each element that is drawn, wherever the page is scrolled, its text or another expression of `node`."""
    drawn = "[...document.querySelectorAll(selector)].filter(node => node.checkVisibility())"
    return page.evaluate(f"selector => {drawn}.map(node => {expression})", selector)


def on_screen(page, selector):
    """The text of each element that lies whole on the screen."""
    fits = "box => box.height && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth"
    return list(filter(None, of_each(page, selector, f"({fits})(node.getBoundingClientRect()) && node.innerText")))


def press(page, selector, at=0):
    page.evaluate("([selector, at]) => [...document.querySelectorAll(selector)].at(at).click()", [selector, at])


def enter(page, selector, value):
    """Types a text, or chooses the option with that value."""
    page.evaluate(
        """([selector, value]) => {
            const control = Object.assign(document.querySelector(selector), { value });
            for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind, { bubbles: true }));
        }""",
        [selector, value],
    )


def address(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment, keep_blank_values=True))


def go_back(page):
    page.evaluate("new Promise(done => { onpopstate = () => done(); history.back(); })")


def downloaded(page, folder):
    """The bytes of the one finished file there, once it comes. Firefox does not announce a download."""
    for _ in range(600):
        for file in folder.iterdir():
            if file.suffix not in (".crdownload", ".part") and file.stat().st_size:
                return file.read_bytes()
        page.wait_for_timeout(50)
    raise AssertionError("Nothing was downloaded.")


def resize(page, viewport):
    if page.viewport_size != viewport:
        page.set_viewport_size(viewport)
