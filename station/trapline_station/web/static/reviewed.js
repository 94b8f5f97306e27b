import { undoReview } from "./api.js";

const undo = () => undoReview().catch((error) => alert(error.message));
document.getElementById("undo").addEventListener("click", undo);
document.addEventListener("keydown", (pressed) => pressed.key.toLowerCase() === "u" && undo());
