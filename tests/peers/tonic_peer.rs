//! tonic as a guarded server and as a guarded caller of the scripted service.

use std::future::{pending, ready};

use axum::{Router, routing::post};
use futures_util::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use tokio::time::sleep;
use tonic::{
    Code, Request, Response, Status, Streaming,
    metadata::{KeyAndValueRef, MetadataKey, MetadataMap, MetadataValue},
    server::Grpc,
    service::Routes,
};
use tonic_prost::ProstCodec;
use tower::service_fn;
use tower_hystrix::GrpcClient;

use crate::{
    patience::PAUSE,
    script::{BIDIRECTIONAL, CLIENT_STREAM, Call, Metadata, Outcome, SERVER_STREAM, UNARY, WORDS},
};

type Codec = ProstCodec<String, String>;
type Replies = BoxStream<'static, Result<String, Status>>;

fn to_map(metadata: Metadata) -> MetadataMap {
    let mut map = MetadataMap::new();
    for (key, value) in metadata {
        if key.ends_with("-bin") {
            let key: MetadataKey<_> = key.parse().unwrap();
            map.insert_bin(key, MetadataValue::from_bytes(value.as_bytes()));
        } else {
            let key: MetadataKey<_> = key.parse().unwrap();
            map.insert(key, value.parse().unwrap());
        }
    }
    map
}

fn from_map(map: &MetadataMap) -> Metadata {
    let pairs = map.iter().map(|pair| match pair {
        KeyAndValueRef::Ascii(key, value) => (key.to_string(), value.as_bytes().to_vec()),
        KeyAndValueRef::Binary(key, value) => (key.to_string(), value.to_bytes().unwrap().into()),
    });
    let as_text = |(key, value)| (key, String::from_utf8(value).unwrap());
    pairs.map(as_text).collect()
}

async fn take_step(step: String) -> Result<Replies, Status> {
    if let Some(code) = step.strip_prefix("fail:") {
        let own = to_map([("x-own".to_owned(), "1".to_owned())].into());
        let code = Code::from_i32(code.parse().unwrap());
        return Err(Status::with_metadata(code, WORDS, own));
    }
    Ok(match &*step {
        "hang" => pending().await,
        "pause" => {
            sleep(PAUSE).await;
            stream::empty().boxed()
        }
        "forever" => {
            let more = |()| async {
                sleep(PAUSE).await;
                Ok("more".to_owned())
            };
            stream::repeat(()).then(more).boxed()
        }
        _ => stream::iter([Ok(step)]).boxed(),
    })
}

/// Like grpcio's, it sends no headers before its first reply.
async fn stream_replies(
    request: Request<impl Stream<Item = Result<String, Status>> + Send + 'static>,
) -> Result<Response<Replies>, Status> {
    let mut echoed = from_map(request.metadata());
    echoed.retain(|key, _| key.starts_with("x-echo"));
    let steps = request.into_inner().map_ok(|message| {
        let steps = message.split_whitespace().map(|step| Ok(step.to_owned()));
        stream::iter(steps.collect::<Vec<Result<_, Status>>>())
    });
    let mut replies = steps
        .try_flatten()
        .and_then(take_step)
        .try_flatten()
        .boxed();
    let first = replies.try_next().await?;
    let mut response = Response::new(stream::iter(first.map(Ok)).chain(replies).boxed());
    *response.metadata_mut() = to_map(echoed);
    Ok(response)
}

async fn join_replies(
    request: Request<impl Stream<Item = Result<String, Status>> + Send + 'static>,
) -> Result<Response<String>, Status> {
    let (metadata, replies, extensions) = stream_replies(request).await?.into_parts();
    let words: Vec<_> = replies.try_collect().await?;
    Ok(Response::from_parts(metadata, words.join(" "), extensions))
}

pub fn routes() -> Routes {
    type Http = axum::extract::Request;
    let grpc = || Grpc::new(Codec::default());
    let as_stream = |request: Request<String>| request.map(|it| stream::once(ready(Ok(it))));
    let unary = async move |http: Http| {
        let service = service_fn(move |it| join_replies(as_stream(it)));
        grpc().unary(service, http).await
    };
    let server_stream = async move |http: Http| {
        let service = service_fn(move |it| stream_replies(as_stream(it)));
        grpc().server_streaming(service, http).await
    };
    let client_stream = async move |http: Http| {
        let service = service_fn(|it: Request<Streaming<String>>| join_replies(it));
        grpc().client_streaming(service, http).await
    };
    let bidirectional = async move |http: Http| {
        let service = service_fn(|it: Request<Streaming<String>>| stream_replies(it));
        grpc().streaming(service, http).await
    };
    let router = Router::new()
        .route(UNARY, post(unary))
        .route(SERVER_STREAM, post(server_stream))
        .route(CLIENT_STREAM, post(client_stream))
        .route(BIDIRECTIONAL, post(bidirectional));
    Routes::from(router).add_service(tonic_health::server::health_reporter().1)
}

pub async fn call(client: GrpcClient, call: Call) -> Outcome {
    let mut outcome = Outcome::default();
    if let Err(status) = exchange(client, call, &mut outcome).await {
        outcome.code = status.code().into();
        outcome.message = status.message().to_owned();
        outcome.metadata.extend(from_map(status.metadata()));
    }
    outcome
}

async fn exchange(client: GrpcClient, call: Call, outcome: &mut Outcome) -> Result<(), Status> {
    let messages = stream::iter(call.messages).filter_map(|message| async {
        match &*message {
            "pause" => sleep(PAUSE).await,
            "stall" => pending().await,
            _ => return Some(message),
        }
        None
    });
    let mut request = Request::new(messages);
    *request.metadata_mut() = to_map(call.metadata);

    // tonic makes every kind of call in this way.
    let mut client = tonic::client::Grpc::new(client);
    client.ready().await.unwrap();
    let path = call.method.parse().unwrap();
    let response = client.streaming(request, path, Codec::default()).await?;
    outcome.metadata = from_map(response.metadata());
    let mut replies = response.into_inner();
    while let Some(reply) = replies.message().await? {
        outcome.replies.push(reply);
        if call.leave_after == Some(outcome.replies.len()) {
            return Err(Status::cancelled("the reader left"));
        }
    }
    Ok(())
}
