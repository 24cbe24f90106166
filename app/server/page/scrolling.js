// Keeps the newest message in view as the transcript grows or a keyboard takes its room, unless the reader has gone back.

import { $ } from "./dom.js";

const NEAR_PIXELS = 60;
const scroller = $("scroller");
let following = true;
let top = 0;

export function scrollToNewest() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  top = scroller.scrollTop;
}

scroller.onscroll = () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PIXELS;
  // Growth also moves the end away. Only a move upwards is the reader's.
  following = atEnd || (following && scroller.scrollTop >= top);
  top = scroller.scrollTop;
};
const sizes = new ResizeObserver(() => following && scrollToNewest());
sizes.observe(scroller);
sizes.observe($("turns"));
