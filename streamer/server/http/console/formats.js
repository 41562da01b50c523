// Numbers and times in words. Times are local.

const inLocalTime = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (timestamp) => format.format(new Date(timestamp));
};

export const day = inLocalTime({ dateStyle: "medium" });
export const clock = inLocalTime({ timeStyle: "medium", hourCycle: "h23" });
export const moment = inLocalTime({ dateStyle: "medium", timeStyle: "short" });
export const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (timestamp) => moment(timestamp));
export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const seconds = (value) => `${value.toFixed(1)} s`;
export const score = (llr) => (llr == null ? "–" : `${llr < 0 ? "−" : "+"}${Math.abs(llr).toFixed(1)}`);
