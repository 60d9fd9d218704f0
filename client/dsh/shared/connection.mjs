// JSON-RPC over one byte stream, one message per line. stub.mjs handles timeouts and outages.

const MAX_LINE_BYTES = 64 * 1024 * 1024

/** One request failed; the connection remains usable. */
export class RequestError extends Error {}

export class Connection {
  #channel
  #lastId = 0
  #partialLine = ''
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
  #pendingRequests = new Map()

  #resolveClosed = () => {}
  /** @type {Promise<void>} */
  closed = new Promise((resolve) => {
    this.#resolveClosed = resolve
  })
  isOpen = true

  /** @param {{write: (text: string) => void, close: () => void}} channel whose owner calls `receiveChunk` and `close` */
  constructor(channel) {
    this.#channel = channel
  }

  /** @type {(method: string, params: object) => Promise<any>} */
  sendRequest(method, params) {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId
      const line = JSON.stringify({ jsonrpc: '2.0', id, method, params })
      if (line.length * 3 > MAX_LINE_BYTES && new TextEncoder().encode(line).length > MAX_LINE_BYTES) {
        throw new RequestError(`a ${method} request is over the limit of 64 MiB`)
      }
      if (!this.isOpen) throw new Error('the daemon closed the connection')
      this.#pendingRequests.set(id, { resolve, reject })
      this.#channel.write(`${line}\n`)
    })
  }

  /** @param {Error} cause with which to reject the pending requests */
  close(cause = new Error('the daemon closed the connection')) {
    if (!this.isOpen) return
    this.isOpen = false
    this.#channel.close()
    this.#resolveClosed()
    for (const { reject } of this.#pendingRequests.values()) reject(cause)
    this.#pendingRequests.clear()
  }

  /** @param {string} chunk */
  receiveChunk(chunk) {
    const lines = chunk.split('\n')
    lines[0] = this.#partialLine + lines[0]
    this.#partialLine = lines.pop() ?? ''
    try {
      if (this.#partialLine.length > MAX_LINE_BYTES) throw new Error('the line exceeds 64 MiB')
      for (const line of lines) this.#handleResponse(JSON.parse(line))
    } catch {
      this.close(new Error('invalid response: expected one JSON-RPC response per line'))
    }
  }

  /** @param {{id: number | null, result?: unknown, error?: {message?: unknown}}} response */
  #handleResponse({ id, result, error }) {
    // Responses arrive in order, so an error with a null id belongs to the oldest request.
    const key = id === null && error ? this.#pendingRequests.keys().next().value : id
    const call = this.#pendingRequests.get(key ?? 0)
    if (!call) throw new Error(`no request has the id ${id}`)
    this.#pendingRequests.delete(key ?? 0)
    if (error) call.reject(new RequestError(`the daemon rejected a request: ${error.message}`))
    else call.resolve(result)
  }
}
