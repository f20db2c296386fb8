//! A gRPC server whose methods are plain blocking functions: unary, streaming either way, and streaming both ways.
//!
//! `cargo run --release --features http --example grpc [ADDRESS [BACKEND_URL]]`. With a backend, it is a proxy for that.
//!
//! ```text
//! grpcurl -plaintext -proto examples/grpc/greeter.proto -d '{"name": "Ada", "times": 3, "pause_ms": 500}' \
//!     localhost:50051 helloworld.Greeter/KeepSayingHello
//! ```

mod call;

use call::{Call, Code, Status, method};
use gopark::http::{Mux, ReverseProxy, Server};
use gopark::net;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

const MOST_NAMES: usize = 1000;

// The messages of greeter.proto, as `prost-build` would write them.
#[derive(prost::Message)]
struct HelloRequest {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    times: u32,
    #[prost(uint32, tag = "3")]
    pause_ms: u32,
}

#[derive(prost::Message)]
struct HelloReply {
    #[prost(string, tag = "1")]
    message: String,
}

fn greet(call: &mut Call, request: &HelloRequest) -> Result<(), Status> {
    if request.name.is_empty() {
        return Err(Status::new(Code::InvalidArgument, "the name is empty"));
    }
    // This ends early if the client cancels, or the deadline passes.
    call.context.sleep(Duration::from_millis(request.pause_ms.into()))?;
    call.send(&HelloReply { message: format!("Hello {}", request.name) })
}

fn say_hello(call: &mut Call) -> Result<(), Status> {
    let request = call.receive_one()?;
    greet(call, &request)
}

fn keep_saying_hello(call: &mut Call) -> Result<(), Status> {
    let request: HelloRequest = call.receive_one()?;
    (0u64..)
        .take_while(|&said| request.times == 0 || said < request.times.into())
        .try_for_each(|_| greet(call, &request))
}

fn say_hello_to_all(call: &mut Call) -> Result<(), Status> {
    let mut names = Vec::new();
    while let Some(HelloRequest { name, .. }) = call.receive()? {
        if names.len() == MOST_NAMES || name.len() > 1024 {
            return Err(Status::new(Code::ResourceExhausted, "there may be 1,000 names of 1 KiB"));
        }
        names.push(name);
    }
    greet(call, &HelloRequest { name: names.join(", "), ..HelloRequest::default() })
}

fn say_hello_to_each(call: &mut Call) -> Result<(), Status> {
    while let Some(request) = call.receive()? {
        greet(call, &request)?;
    }
    Ok(())
}

fn greeter() -> Mux {
    let mut mux = Mux::new();
    mux.handle("POST /helloworld.Greeter/SayHello", method(say_hello))
        .handle("POST /helloworld.Greeter/KeepSayingHello", method(keep_saying_hello))
        .handle("POST /helloworld.Greeter/SayHelloToAll", method(say_hello_to_all))
        .handle("POST /helloworld.Greeter/SayHelloToEach", method(say_hello_to_each))
        .handle("POST /", method(|_| Err(Status::new(Code::Unimplemented, "there is no such method"))));
    mux
}

fn serve() -> io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let listener = net::listen("tcp", &arguments.next().unwrap_or("127.0.0.1:50051".into()))?;
    let server = match arguments.next() {
        Some(backend) => Server::new(ReverseProxy::new(&backend)?),
        None => Server::new(greeter()),
    };
    println!("listening on {}", listener.local_addr()?);
    server.serve(listener)
}

fn main() -> ExitCode {
    let Err(error) = gopark::run(serve) else { return ExitCode::SUCCESS };
    eprintln!("grpc: {error}");
    ExitCode::FAILURE
}
