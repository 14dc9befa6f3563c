//! The caller and the peer, which follow a plan and note what they see.

use std::{
    fmt, io,
    pin::Pin,
    sync::{Arc, LazyLock, Mutex},
    task::{Context, Poll},
};

use axum::{Router, body::Body, extract::Request, response::Response};
use bytes::Bytes;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, OptionFuture, ready},
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderValue};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, StreamBody};
use tokio::{sync::watch, time::sleep};
use tonic::{Code, Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;
use tower::{ServiceExt, service_fn};
use tower_hystrix::Error;

use crate::{
    hops::Client,
    plan::{Fault, Flow, Framing, Order, Plan, Wire, ms},
    support::{
        bodies::pattern,
        grpc::{CHAT, Caller},
    },
};

/// What one end saw of a request or a response.
#[derive(Default, PartialEq)]
pub struct Seen {
    /// The first line, the headers, each gRPC message's length, and the trailers or status.
    lines: Vec<String>,
    bytes: Vec<u8>,
    is_broken: bool,
}

/// The requests that the peer has read.
pub type Received = Arc<Mutex<Vec<Seen>>>;

impl fmt::Debug for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {} bytes", self.lines, self.bytes.len())?;
        f.write_str(if self.is_broken { ", broken" } else { "" })
    }
}

impl Seen {
    fn head(first_line: String, headers: &HeaderMap) -> Self {
        let mut seen = Self::default();
        seen.lines.push(first_line);
        seen.add_headers(headers);
        seen
    }

    pub fn broken(why: impl fmt::Debug) -> Self {
        Self {
            lines: vec![format!("{why:?}")],
            bytes: Vec::new(),
            is_broken: true,
        }
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    fn add_headers(&mut self, headers: &HeaderMap) {
        let lasting = headers.iter().filter(|(name, _)| *name != "date");
        let mut lines: Vec<_> = lasting
            .map(|(name, it)| format!("{name}: {it:?}"))
            .collect();
        lines.sort();
        self.lines.extend(lines);
    }

    /// Awaits `after_piece` with the length of each piece.
    async fn read<F: Future>(mut self, mut body: Body, after_piece: impl Fn(usize) -> F) -> Self {
        while let Some(frame) = body.frame().await {
            match frame.map(Frame::into_data) {
                Ok(Ok(data)) => {
                    self.bytes.extend_from_slice(&data);
                    after_piece(data.len()).await;
                }
                Ok(Err(frame)) => self.add_headers(frame.trailers_ref().unwrap()),
                // How many bytes come before a break is a matter of chance.
                Err(_) => {
                    return Self {
                        bytes: Vec::new(),
                        is_broken: true,
                        ..self
                    };
                }
            }
        }
        self
    }

    async fn read_messages<F: Future>(
        mut self,
        mut messages: Streaming<String>,
        after_message: impl Fn(usize) -> F,
    ) -> Self {
        loop {
            match messages.message().await {
                Ok(Some(message)) => {
                    self.lines.push(message.len().to_string());
                    self.bytes.extend_from_slice(message.as_bytes());
                    after_message(message.len()).await;
                }
                Ok(None) => return self,
                Err(status) => return self.ending_in(&status),
            }
        }
    }

    fn ending_in(mut self, status: &Status) -> Self {
        self.lines
            .push(format!("{:?} {}", status.code(), status.message()));
        self.add_headers(status.metadata().as_ref());
        self.is_broken = status.message() != PLANNED;
        self
    }
}

const PLANNED: &str = "as planned";

/// A flow's pieces at its pace. If `echoed` is given, each waits until it has counted all that went
/// before.
fn pieces(
    flow: &Flow,
    echoed: Option<watch::Receiver<usize>>,
) -> impl Stream<Item = Bytes> + use<> {
    static DATA: LazyLock<Bytes> = LazyLock::new(|| pattern(4 << 20).into());
    let pieces = flow
        .pieces
        .iter()
        .map(|&(pause, length)| (pause, Some(length)));
    let steps: Vec<_> = pieces.chain([(flow.pause_at_end, None)]).collect();
    let mut sent = 0;
    stream::iter(steps).filter_map(move |(pause, length)| {
        let (start, echoed) = (sent, echoed.clone());
        sent += length.unwrap_or(0);
        async move {
            if let Some(mut echoed) = echoed {
                echoed.wait_for(|&echoed| echoed >= start).await.ok()?;
            }
            if pause > 0 {
                sleep(ms(pause)).await;
            }
            Some(DATA.slice(start..start + length?))
        }
    })
}

fn messages(pieces: impl Stream<Item = Bytes>) -> impl Stream<Item = String> {
    let letters = ["a", "b", "c"];
    pieces
        .enumerate()
        .map(move |(n, piece)| letters[n % 3].repeat(piece.len()))
}

/// A body that states its length, and counts it down.
struct Sized(usize, Body);

impl http_body::Body for Sized {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.1).poll_frame(cx);
        frame.map_ok(|frame| frame.map_data(|data| (self.0 -= data.len(), data).1))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0 as u64)
    }
}

/// Frames `pieces` as `flow` says, and adds the headers that go with that.
fn body_of(
    flow: &Flow,
    pieces: impl Stream<Item = Bytes> + Send + 'static,
    breaks_off: bool,
    headers: &mut HeaderMap,
) -> Body {
    headers.insert("content-type", HeaderValue::from_static(flow.media_type));
    let trailers = (flow.framing == Framing::WithTrailers).then(|| {
        headers.insert("trailer", HeaderValue::from_static("x-sum"));
        let sum = ("x-sum".parse().unwrap(), flow.length().into());
        Ok(Frame::trailers(HeaderMap::from_iter([sum])))
    });
    let end = trailers.or(breaks_off.then(|| Err(io::Error::other(PLANNED))));
    let frames = pieces
        .map(|piece| Ok(Frame::data(piece)))
        .chain(stream::iter(end));
    let body = Body::new(StreamBody::new(frames));
    match flow.framing {
        Framing::InMemory | Framing::Sized => Body::new(Sized(flow.length(), body)),
        Framing::Unsized | Framing::WithTrailers => body,
    }
}

/// All the bytes of a flow that is in memory.
fn in_memory(flow: &Flow) -> Option<Bytes> {
    let only = || Box::pin(pieces(flow, None)).next().now_or_never().unwrap();
    (flow.framing == Framing::InMemory).then(|| only().unwrap_or_default())
}

pub async fn call(plan: &Arc<Plan>, client: Client) -> Seen {
    let (count, echoed) = watch::channel(0);
    let pieces = pieces(
        &plan.request,
        (plan.order == Order::Conversation).then_some(echoed),
    );
    let after_piece = |length| {
        count.send_modify(|it| *it += length);
        ready(())
    };
    let header = plan.header;
    let client = client.map_request(move |mut request: Request| {
        let header = header.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        request
            .headers_mut()
            .extend(header.map(|(name, value)| (Some(name), value)));
        request
    });
    if plan.wire == Wire::Grpc {
        let head = Arc::<Mutex<Seen>>::default();
        let noted = head.clone();
        let transport = client
            .map_request(|request: http::Request<tonic::body::Body>| request.map(Body::new))
            .map_response(move |response| {
                *noted.lock().unwrap() =
                    Seen::head(response.status().to_string(), response.headers());
                response
            })
            .map_err(Error::from);
        let opened = Caller::over(transport).open(CHAT, messages(pieces)).await;
        let seen = std::mem::take(&mut *head.lock().unwrap());
        sleep(ms(plan.callers_delay)).await;
        return match opened {
            Ok(messages) => seen.read_messages(messages, after_piece).await,
            Err(status) => seen.ending_in(&status),
        };
    }
    let path = if plan.redirect.is_some() {
        "/moved"
    } else {
        "/here?a=1"
    };
    let request = Request::builder()
        .method(plan.method)
        .uri(path)
        .header("te", "trailers");
    let mut request = request.body(Body::empty()).unwrap();
    *request.body_mut() = body_of(&plan.request, pieces, false, request.headers_mut());
    if let Some(bytes) = in_memory(&plan.request) {
        *request.body_mut() = bytes.clone().into();
        request.extensions_mut().insert(bytes);
    }
    match client.oneshot(request).await {
        Ok(response) => {
            let first_line = format!("{:?} {}", response.version(), response.status());
            let seen = Seen::head(first_line, response.headers());
            sleep(ms(plan.callers_delay)).await;
            seen.read(response.into_body(), after_piece).await
        }
        Err(error) => Seen::broken(error),
    }
}

#[derive(Clone)]
struct Peer {
    plan: Arc<Plan>,
    log: Received,
}

pub fn peer(plan: &Arc<Plan>, log: &Received) -> Router {
    let (plan, log) = (plan.clone(), log.clone());
    let peer = Peer { plan, log };
    Router::new().fallback(async move |request: Request| {
        let first_line = format!(
            "{} {} {:?}",
            request.method(),
            request.uri(),
            request.version()
        );
        let mut headers = request.headers().clone();
        // Each hop passes on what is left of it.
        if let Some(left) = headers.get_mut("grpc-timeout") {
            *left = HeaderValue::from_static("some");
        }
        let seen = Seen::head(first_line, &headers);
        if peer.plan.wire != Wire::Grpc {
            return peer.answer(seen, request).await;
        }
        let mut seen = Some(seen);
        let handler = service_fn(|call| peer.clone().answer_call(seen.take().unwrap(), call));
        let mut grpc = Grpc::new(ProstCodec::default());
        grpc.streaming(handler, request).await.map(Body::new)
    })
}

type Replies = BoxStream<'static, Result<String, Status>>;

impl Peer {
    fn digest(&self, length: usize) -> impl Future<Output = ()> + use<> {
        let millis = self.plan.reading_rate.map_or(0, |rate| length / rate);
        OptionFuture::from((millis > 0).then(|| sleep(ms(millis as u64)))).map(drop)
    }

    /// The response's pieces, which follow `read`. The head goes out when this returns.
    async fn pieces_after(&self, read: BoxFuture<'static, Seen>) -> BoxStream<'static, Bytes> {
        let log = self.log.clone();
        let read = read.map(move |seen| log.lock().unwrap().push(seen));
        let pieces = pieces(&self.plan.response, None);
        if self.plan.order == Order::HeadFirst {
            return read.map(|()| pieces).flatten_stream().boxed();
        }
        read.await;
        sleep(ms(self.plan.work)).await;
        pieces.boxed()
    }

    async fn answer(self, seen: Seen, request: Request) -> Response {
        let (plan, peer) = (&*self.plan, self.clone());
        let redirect = plan.redirect.filter(|_| request.uri().path() == "/moved");
        let (mut response, body) = (Response::<Body>::default(), request.into_body());
        *response.status_mut() = redirect.unwrap_or(plan.status).try_into().unwrap();
        if plan.order == Order::Conversation {
            self.log.lock().unwrap().push(seen);
            let media_type = HeaderValue::from_static(plan.response.media_type);
            response.headers_mut().insert("content-type", media_type);
            return response.map(|_| body);
        }
        if redirect.is_some() {
            let seen = seen.read(body, |_| ready(())).await;
            self.log.lock().unwrap().push(seen);
            response
                .headers_mut()
                .insert("location", HeaderValue::from_static("/here"));
            return response;
        }
        let pieces = self
            .pieces_after(seen.read(body, move |it| peer.digest(it)).boxed())
            .await;
        let breaks_off = plan.fault == Some(Fault::BrokenResponse);
        let mut flow = plan.response.clone();
        // A body of no length would end before the request has been read.
        if plan.order == Order::HeadFirst && flow.length() == 0 {
            flow.framing = Framing::Unsized;
        }
        let body = body_of(&flow, pieces, breaks_off, response.headers_mut());
        match in_memory(&flow).filter(|_| plan.order == Order::AfterRequest) {
            _ if matches!(plan.status, 204 | 304) => response,
            Some(bytes) => response.map(|_| bytes.into()),
            None => response.map(|_| body),
        }
    }

    async fn answer_call(
        self,
        seen: Seen,
        call: tonic::Request<Streaming<String>>,
    ) -> Result<tonic::Response<Replies>, Status> {
        let (plan, peer) = (&*self.plan, self.clone());
        let code = match plan.fault {
            Some(Fault::BrokenResponse) => Code::Internal,
            _ => Code::from_i32(plan.status.into()),
        };
        let status = (code != Code::Ok).then(|| Status::with_details(code, PLANNED, "x".into()));
        let replies = if plan.order == Order::Conversation {
            self.log.lock().unwrap().push(seen);
            call.into_inner().boxed()
        } else {
            let read = seen.read_messages(call.into_inner(), move |it| peer.digest(it));
            messages(self.pieces_after(read.boxed()).await)
                .map(Ok)
                .boxed()
        };
        let is_unary =
            plan.order == Order::AfterRequest && plan.response.framing == Framing::InMemory;
        match status {
            Some(status) if is_unary => Err(status),
            status => Ok(tonic::Response::new(
                replies.chain(stream::iter(status.map(Err))).boxed(),
            )),
        }
    }
}
