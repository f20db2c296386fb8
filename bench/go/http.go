package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func hello(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	io.WriteString(w, "Hello, World!")
}

func item(w http.ResponseWriter, r *http.Request) {
	type Item struct {
		ID    string    `json:"id"`
		Name  string    `json:"name"`
		Tags  [2]string `json:"tags"`
		Price int       `json:"price"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.Write(must(json.Marshal(Item{r.PathValue("id"), "gopher", [2]string{"small", "blue"}, 1200})))
}

func requireKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "open" {
			http.Error(w, "no key", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func serveHTTP(workload string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	server := http.Server{Handler: http.HandlerFunc(hello)}
	switch workload {
	case "serve-h2":
		server.Protocols = new(http.Protocols)
		server.Protocols.SetUnencryptedHTTP2(true)
	case "serve-json":
		mux := http.NewServeMux()
		for _, route := range []string{"/health", "/users/{id}", "/items", "/items/{id}"} {
			mux.HandleFunc("GET "+route, item)
		}
		server.Handler = requireKey(mux)
	case "serve-tls":
		// A load ends by dropping its connections, some of them in mid-handshake.
		server.ErrorLog = log.New(io.Discard, "", 0)
		certs := os.Getenv("BENCH_CERTS")
		panic(server.ServeTLS(listener, certs+"/server.pem", certs+"/server.key"))
	}
	panic(server.Serve(listener))
}
