// A date in the search of jobs is a day where the reader is.

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "find-jobs") return;
  const hasDates = formData.get("since") || formData.get("until");
  formData.set("zone", hasDates ? Intl.DateTimeFormat().resolvedOptions().timeZone : "");
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
