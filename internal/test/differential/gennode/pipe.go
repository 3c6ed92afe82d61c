package gennode

import "net"

// bufferedPipe is like net.Pipe, except that a write does not wait for its
// reader. Both sides of a failing TLS handshake write at once.
func bufferedPipe() (client, server net.Conn) {
	client, clientSide := net.Pipe()
	server, serverSide := net.Pipe()
	go relay(clientSide, serverSide)
	go relay(serverSide, clientSide)
	return client, server
}

// relay copies until from is closed, and then closes to.
func relay(from, to net.Conn) {
	chunks := make(chan []byte, 64)
	go func() {
		defer to.Close()
		for chunk := range chunks {
			_, _ = to.Write(chunk) // If nobody reads any more, the rest is dropped.
		}
	}()
	defer close(chunks)
	for {
		chunk := make([]byte, 4096)
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		chunks <- chunk[:n]
	}
}
