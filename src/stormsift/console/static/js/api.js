// Requests to the JSON API.

export class ApiError extends Error {
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** What the server says of itself: its time zone, its database and its map tiles. */
export const about = {};

function withQuery(path, query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
  return text ? `${path}?${text}` : path;
}

export const apiUrl = (path, query = {}) => withQuery(`api/${path}`, query);

/** The address of a page. It is all after the #, so plates stay out of requests for pages and out of proxies' logs. */
export const pageUrl = (path, query = {}) => withQuery(`#/${path}`, query);

async function request(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new ApiError("offline", error.message);
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const { code = "failed", detail = response.statusText } = await response.json().catch(() => ({}));
  throw new ApiError(code, detail);
}

export const get = (path, query, signal) => request(apiUrl(path, query), { signal });

export const post = (path, body) =>
  request(apiUrl(path), { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

export const remove = (path) => request(apiUrl(path), { method: "DELETE" });
