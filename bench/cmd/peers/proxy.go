package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// newProxy forwards connections to addr, and holds each request back for delay.
//
// A wrapped net.Conn would not do, since go-redis's client-side cache looks at
// the socket itself. All of the delay is in one direction because an idle Go
// process cannot sleep for less than a millisecond.
func newProxy(addr string, delay time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() { // ends with the listener
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, addr, delay)
		}
	}()
	return listener, nil
}

// forward and its goroutines end when either side closes. The client sees any failure as a closed connection.
func forward(client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 256)
	go func() {
		defer close(packets)
		buf := make([]byte, 64<<10)
		for {
			n, err := client.Read(buf)
			if err != nil {
				return
			}
			packets <- packet{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	go func() {
		defer server.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data)
		}
	}()
	_, _ = io.Copy(client, server)
}
