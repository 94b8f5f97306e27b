// What a reviewer says of one animal beyond its box: AoI, census flag and region, parts, and up.

const REGION = "census region";
const STEP = 15;

const inset = ([x, y, width, height], share) =>
  [x + share * width, y + share * height, (1 - 2 * share) * width, (1 - 2 * share) * height];
const cycled = (answer) => (answer === null ? true : answer ? false : null);
const flag = (answer, word) => (answer === null ? "" : answer ? ` · ${word}` : ` · not ${word}`);

// The region and the parts are edited alike, so they are held in one list of details.
export function readMarks(marks) {
  const { interest = null, census = null, angle = null, region = null, parts = [] } = marks ?? {};
  const details = [...(region ? [{ name: REGION, box: region }] : []), ...parts.map((part) => ({ ...part }))];
  return { interest, census, angle, details };
}

export function writeMarks({ interest, census, angle, details }) {
  const region = details.find((each) => each.name === REGION)?.box ?? null;
  return { interest, census, angle, region, parts: details.filter((each) => each.name !== REGION) };
}

export const describeMarks = (marks) => flag(marks.interest, "AoI") + flag(marks.census, "census");

function addDetail(marks, name, box) {
  marks.details.push({ name, box });
  return marks.details.at(-1);
}

const turn = (by) => (marks) => void (marks.angle = marks.angle === null ? 0 : (marks.angle + by + 360) % 360);

// Each takes an animal's marks, its box and a part's name, and gives the detail to edit next, if any.
export const MARKINGS = {
  interest: (marks) => void (marks.interest = cycled(marks.interest)),
  census: (marks) => void (marks.census = cycled(marks.census)),
  region: (marks, box) => marks.details.find((each) => each.name === REGION) ?? addDetail(marks, REGION, inset(box, 0.2)),
  part: (marks, box, name) => addDetail(marks, name.trim() || "part", inset(box, 0.35)),
  turnLeft: turn(-STEP),
  turnRight: turn(STEP),
  unturn: (marks) => void (marks.angle = null),
};
