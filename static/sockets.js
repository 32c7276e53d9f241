// WebSockets that come back by themselves, and the notice that shows while one is away.

const down = new Set();

export function setDown(what, isDown) {
  isDown ? down.add(what) : down.delete(what);
  document.getElementById("offline").hidden = down.size === 0;
}

// `path` is asked for at each attempt, so that it can name the newest cursor. Returns a function that closes.
export function listen(path, onFrame, onReturn) {
  let socket, timer, failures = 0;
  function open() {
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/v1/${path()}`);
    socket.onmessage = (message) => onFrame(JSON.parse(message.data));
    socket.onopen = () => {
      setDown(path, false);
      if (failures) onReturn();
      failures = 0;
    };
    socket.onclose = () => {
      setDown(path, true);
      // A refused handshake does not say why. If the person was signed out, asking for the page finds that out.
      if (failures) onReturn();
      timer = setTimeout(open, Math.min(250 * 2 ** failures++, 5000));
    };
  }
  open();
  return () => {
    clearTimeout(timer);
    socket.onclose = null;
    socket.readyState ? socket.close() : (socket.onopen = () => socket.close());
    setDown(path, false);
  };
}
