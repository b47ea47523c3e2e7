//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const clients = 8

// tunnel connects to a server that waits for the client to speak, with CONNECT if there is a proxy.
func tunnel(address string) net.Conn {
	proxy := must(http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: address}}))
	if proxy == nil {
		return must(net.Dial("tcp", address))
	}
	conn := must(net.Dial("tcp", proxy.Host))
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, ok := proxy.User.Password(); ok {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	check(request.Write(conn))
	if response := must(http.ReadResponse(bufio.NewReader(conn), request)); response.StatusCode != http.StatusOK {
		log.Fatalf("CONNECT %s: %s", address, response.Status)
	}
	return conn
}

func roundTrip(conn net.Conn) {
	one := []byte{0}
	must(conn.Write(one))
	must(conn.Read(one))
}

func secured(address string) net.Conn {
	name, _, err := net.SplitHostPort(address)
	check(err)
	return tls.Client(tunnel(address), &tls.Config{ServerName: name})
}

func download(conn net.Conn, span time.Duration) float64 {
	buffer, total := make([]byte, 256<<10), 0
	roundTrip(conn)
	began := time.Now()
	for total == 0 || time.Since(began) < span {
		total += must(conn.Read(buffer))
	}
	return float64(total) / 1e6 / time.Since(began).Seconds()
}

func ping(address string, span time.Duration) float64 {
	conn := tunnel(address)
	var times []time.Duration
	for began := time.Now(); times == nil || time.Since(began) < span; {
		sent := time.Now()
		roundTrip(conn)
		times = append(times, time.Since(sent))
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1e6
}

func requests(target string, span time.Duration, keepAlive bool) float64 {
	client := &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: !keepAlive, MaxIdleConnsPerHost: clients,
	}}
	get := func() {
		response := must(client.Get(target))
		defer response.Body.Close()
		if body := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
			log.Fatalf("%s: %s", response.Status, body)
		}
	}
	get() // loads the CA bundle
	var count atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range clients {
		group.Go(func() {
			for ; time.Since(began) < span; count.Add(1) {
				get()
			}
		})
	}
	group.Wait()
	return float64(count.Load()) / time.Since(began).Seconds()
}

// hold uses every tunnel before and after the wait, which shows that all stayed open.
func hold(address string, count int) {
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = tunnel(address)
		roundTrip(conns[i])
	}
	fmt.Println("ready")
	must(io.Copy(io.Discard, os.Stdin))
	for _, conn := range conns {
		roundTrip(conn)
	}
}
