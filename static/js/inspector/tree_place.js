// Keeps the reader's place in the state tree when the pane is drawn again, and brings a newly chosen value into view.

const pathOf = (link) => new URL(link.href).searchParams.get("path");
const topOf = (link) => link.getBoundingClientRect().top;
const linkTo = (path) => [...document.querySelectorAll(".tree a")].find((link) => pathOf(link) === path);
const chosenPath = () => new URLSearchParams(location.search).get("path");
let shownPath = chosenPath();
let held = null;

function isInView(link) {
  const { left, top, height } = link.getBoundingClientRect();
  return link.contains(document.elementFromPoint(left + 1, top + height / 2));
}

export function revealChosen() {
  const link = linkTo(chosenPath());
  if (link && !isInView(link)) link.scrollIntoView({ block: "center" });
}

// Opening a value's history changes which element scrolls, and each step has a new tree. So hold a row, not a scrollTop.
document.getElementById("run-feed").addEventListener("htmx:before:swap", () => {
  const links = [document.querySelector(".tree a:focus"), linkTo(shownPath), ...document.querySelectorAll(".tree a")];
  const link = links.find((each) => each && topOf(each) >= 0 && topOf(each) < innerHeight && isInView(each));
  held = link && { path: pathOf(link), top: topOf(link) };
});

document.addEventListener("inspector:shown", () => {
  const isNewChoice = chosenPath() !== shownPath;
  shownPath = document.querySelector(".tree") && chosenPath();
  const link = held && linkTo(held.path);
  for (let box = link; box; box = box.parentElement) box.scrollTop += topOf(link) - held.top;
  if (isNewChoice) revealChosen();
});
