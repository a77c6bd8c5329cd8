package s3test

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// freeAddress picks a port below those that the kernel hands out, so that no connection takes it
// while the server is stopped.
func freeAddress() (address string, err error) {
	for range 100 {
		var listener net.Listener
		address = fmt.Sprint("127.0.0.1:", 12000+rand.IntN(18000))
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}
