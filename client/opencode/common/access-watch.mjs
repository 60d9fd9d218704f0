/**
 * OpenCode does not list hooks, but passes the same object to each, so an access to that object reveals one.
 * @param {any} target
 * @param {string[]} names of its own or inherited properties
 * @param {() => void} onAccess called before the first read or assignment of one of them
 * @returns {() => void} stops the watch
 */
export function watchAccess(target, names, onAccess) {
  const descriptors = new Map(names.map((name) => [name, Object.getOwnPropertyDescriptor(target, name)]))
  function stopWatch() {
    for (const [name, descriptor] of descriptors) {
      if (descriptor) Object.defineProperty(target, name, descriptor)
      else delete target[name]
    }
    descriptors.clear()
  }
  function reportAccess() {
    stopWatch()
    onAccess()
    return target
  }
  for (const name of names) {
    Object.defineProperty(target, name, {
      configurable: true,
      get: () => reportAccess()[name],
      set: (value) => Reflect.set(reportAccess(), name, value),
    })
  }
  return stopWatch
}
