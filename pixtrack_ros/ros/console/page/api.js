// HTTP requests to the console. Their URLs are relative, so each carries the page's token.

const COMMAND_TIMEOUT_MS = 12000;
const viewerId = Math.random().toString(36).slice(2);

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

// Wall-clock seconds. They advance while a tablet is suspended, so its data is stale on resume.
export const getTime = () => Date.now() / 1000;

export function fetchResource(path, query = {}, timeoutMs = 2000) {
  const url = `${path}?${new URLSearchParams({ ...query, viewer: viewerId })}`;
  return fetch(url, { signal: AbortSignal.timeout(timeoutMs) });
}

export async function postCommand(command, request = {}, signal = AbortSignal.timeout(COMMAND_TIMEOUT_MS)) {
  try {
    const response = await fetch(command, { method: "POST", body: JSON.stringify(request), signal });
    const { message, confirmation } = await response.json().catch(() => ({ message: response.statusText }));
    return { ok: response.ok, status: response.status, message, confirmation };
  } catch {
    return { ok: false, message: "the console does not respond" };
  }
}
