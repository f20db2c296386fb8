// The benchmark workloads on Go. Usage: bench WORKLOAD PROCS N
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(ok bool) {
	if !ok {
		panic("wrong result")
	}
}

// each runs f(0..n) on n goroutines and waits for them.
func each(n int, f func(int)) {
	var wg sync.WaitGroup
	for i := 0; i < n; i++ {
		wg.Add(1)
		go func() { defer wg.Done(); f(i) }()
	}
	wg.Wait()
}

// residentBytes counts page tables too: they are part of a stack's price.
func residentBytes() float64 {
	total := 0.0
	for _, line := range strings.Split(string(must(os.ReadFile("/proc/self/status"))), "\n") {
		if f := strings.Fields(line); len(f) > 1 && (f[0] == "VmRSS:" || f[0] == "VmPTE:") {
			total += must(strconv.ParseFloat(f[1], 64)) * 1024
		}
	}
	return total
}

func skynet(out chan<- int, first, size int) {
	if size == 1 {
		out <- first
		return
	}
	in := make(chan int, 10)
	for i := 0; i < 10; i++ {
		go skynet(in, first+i*size/10, size/10)
	}
	sum := 0
	for i := 0; i < 10; i++ {
		sum += <-in
	}
	out <- sum
}

func echo(conn net.Conn) {
	defer conn.Close()
	buf := make([]byte, 1024)
	for {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		if _, err := conn.Write(buf[:n]); err != nil {
			return
		}
	}
}

func echoWithDeadline(conn net.Conn) {
	defer conn.Close()
	buf := make([]byte, 1024)
	for {
		check(conn.SetDeadline(time.Now().Add(10*time.Second)) == nil)
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		if _, err := conn.Write(buf[:n]); err != nil {
			return
		}
	}
}

func server(handle func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			go handle(must(listener.Accept()))
		}
	}()
	return listener.Addr().String()
}

// announce tells compare where to connect, and stays until it is killed.
func announce(addr string) {
	fmt.Println(addr)
	select {}
}

func roundTrips(addr string, n int) {
	conn := must(net.Dial("tcp", addr))
	defer conn.Close()
	buf := make([]byte, 64)
	for i := 0; i < n; i++ {
		must(conn.Write(buf))
		must(io.ReadFull(conn, buf))
	}
}

func startSpinners(n, procs int) {
	var spinning atomic.Int64
	for i := 0; i < n; i++ {
		go func() {
			spinning.Add(1)
			for {
			}
		}()
	}
	for spinning.Load() < int64(2*procs) {
		time.Sleep(time.Millisecond)
	}
}

// park returns once n goroutines have run, and are waiting on a channel.
func park(n int) {
	gate := make(chan int)
	var started sync.WaitGroup
	started.Add(n)
	for i := 0; i < n; i++ {
		go func() { started.Done(); <-gate }()
	}
	started.Wait()
}

func main() {
	workload, procs, n := os.Args[1], must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3]))
	runtime.GOMAXPROCS(procs)
	start := time.Now()
	switch workload {
	case "spawn":
		each(n, func(int) {})
	case "yield":
		each(100, func(int) {
			for i := 0; i < n/100; i++ {
				runtime.Gosched()
			}
		})
	case "pingpong":
		ping, pong := make(chan int), make(chan int)
		go func() {
			for v := range ping {
				pong <- v
			}
		}()
		for i := 0; i < n; i++ {
			ping <- i
			check(<-pong == i)
		}
	case "mpmc":
		c := make(chan int, 128)
		each(8, func(role int) {
			for i := 0; i < n/4; i++ {
				if role < 4 {
					c <- i
				} else {
					<-c
				}
			}
		})
	case "select":
		var c [4]chan int
		for k := range c {
			c[k] = make(chan int, 16)
			go func() {
				for i := 0; i < n/4; i++ {
					c[k] <- i
				}
			}()
		}
		for i := 0; i < n; i++ {
			select {
			case <-c[0]:
			case <-c[1]:
			case <-c[2]:
			case <-c[3]:
			}
		}
	case "mutex":
		var mu sync.Mutex
		count := 0
		each(100, func(int) {
			for i := 0; i < n/100; i++ {
				mu.Lock()
				count++
				mu.Unlock()
			}
		})
		check(count == n)
	case "skynet":
		out := make(chan int, 1)
		go skynet(out, 0, n)
		check(<-out == n*(n-1)/2)
	case "timers":
		each(10000, func(g int) {
			for i := 0; i < n/10000; i++ {
				time.Sleep(time.Duration(1000+(g*7+i*13)%1000) * time.Microsecond)
			}
		})
	case "fileread":
		path := fmt.Sprintf("%s/bench-%d", os.TempDir(), os.Getpid())
		check(os.WriteFile(path, make([]byte, 4096*256), 0o600) == nil)
		file := must(os.Open(path))
		os.Remove(path)
		each(16, func(int) {
			buf := make([]byte, 4096)
			for i := 0; i < n/16; i++ {
				must(file.ReadAt(buf, int64(i%256*4096)))
			}
		})
	case "echo":
		addr := server(echo)
		each(200, func(int) { roundTrips(addr, n/200) })
	case "churn":
		addr := server(echo)
		each(20, func(int) {
			for i := 0; i < n/20; i++ {
				roundTrips(addr, 1)
			}
		})
	case "child":
		const children = 200
		park(n)
		start = time.Now()
		for i := 0; i < children; i++ {
			child := exec.Command("/bin/true")
			child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
			check(child.Run() == nil)
		}
		fmt.Println(float64(time.Since(start)) / children / 1e3)
		return
	case "idle":
		before := residentBytes()
		park(n)
		fmt.Println((residentBytes() - before) / float64(n))
		return
	case "hog", "hogs":
		startSpinners(map[string]int{"hog": 2, "hogs": 500}[workload]*procs, procs)
		late := make([]float64, n)
		for i := range late {
			asleep := time.Now()
			time.Sleep(time.Millisecond)
			late[i] = float64(time.Since(asleep)-time.Millisecond) / 1e3
		}
		sort.Float64s(late)
		fmt.Println(late[n*95/100])
		return
	case "serve-echo":
		announce(server(echo))
	case "serve-deadline":
		announce(server(echoWithDeadline))
	case "serve-busy":
		startSpinners(2*procs, procs)
		announce(server(echo))
	case "serve-http", "serve-h2", "serve-tls", "serve-json":
		serveHTTP(workload)
	default:
		os.Exit(64)
	}
	fmt.Println(float64(time.Since(start)) / float64(n))
}
