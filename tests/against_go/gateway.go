// The twin of examples/gateway.rs. With only an address, it is a backend that says what it was sent.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
)

func backend(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	for name, values := range r.Header {
		w.Header()["Saw-"+name] = values
	}
	w.Header().Set("Saw-Line", fmt.Sprint(r.Method, " ", r.Host, " ", r.RequestURI, " ", r.ContentLength, " ", string(body)))
	// The query chooses the rest: `status`, and any header.
	status := http.StatusOK
	for name, values := range r.URL.Query() {
		if name == "status" {
			status, _ = strconv.Atoi(values[0])
		} else if values[0] == "" {
			w.Header()[name] = nil
		} else {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(status)
	io.WriteString(w, "<p>answer")
}

func main() {
	var handler http.Handler = http.HandlerFunc(backend)
	if len(os.Args) > 2 {
		target, _ := url.Parse(os.Args[3])
		proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		}}
		mux := http.NewServeMux()
		mux.Handle("/", http.FileServer(http.Dir(os.Args[2])))
		mux.Handle("/api/", http.StripPrefix("/api", proxy))
		handler = mux
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}
