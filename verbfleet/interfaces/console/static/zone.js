// A new schedule starts in the reader's own time zone, if the server knows it.

const field = document.getElementById("tz");
const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (!field.value && [...field.list.options].some((option) => option.value === own)) field.value = own;
