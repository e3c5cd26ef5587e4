//! Methods that return a `Result`: one `?` for a call, and an `Err` that ends a stream.

use std::error::Error;
use std::num::ParseIntError;

use callboard::{Emitter, TaskError, TaskErrorKind, spawn};
use futures::StreamExt;

use crate::{soon, value};

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error("not a number")]
    Number(#[from] ParseIntError),
    #[error(transparent)]
    Call(#[from] TaskError),
}

#[derive(Clone)]
struct Parser(u32);

#[callboard::actor]
#[allow(clippy::unused_self)]
impl Parser {
    fn loosely(&self, text: &str) -> anyhow::Result<u32> {
        Ok(text.parse()?)
    }

    fn strictly(&self, text: &str) -> Result<u32, Trouble> {
        Ok(text.parse()?)
    }

    fn barely(&self, text: &str) -> Result<u32, ParseIntError> {
        text.parse()
    }

    #[call(stream, atomic)]
    async fn each(&mut self, text: &str, out: Emitter<u32>) -> Result<(), ParseIntError> {
        for word in text.split(' ') {
            self.0 += 1;
            out.send(word.parse()?).await;
        }
        Ok(())
    }

    #[call(stream, blocking)]
    fn each_blocking(&self, out: Emitter<u32>) -> anyhow::Result<()> {
        out.blocking_send(1);
        anyhow::bail!("the disk is gone")
    }

    fn seen(&self) -> u32 {
        self.0
    }
}

#[tokio::test]
async fn one_question_mark_unwraps_either_error() {
    let parser = spawn(Parser(0));
    let sum = async |text| -> anyhow::Result<u32> {
        Ok(parser.loosely(text).flatten().await?
            + parser.strictly(text).flatten().await?
            + parser.barely(text).flatten_into::<Trouble>().await?)
    };
    assert_eq!(sum("2").await.unwrap(), 6);
    assert!(sum("x").await.unwrap_err().is::<ParseIntError>());
    assert!(matches!(parser.barely("x").flatten_into().await, Err(Trouble::Number(_))));

    parser.kill();
    assert!(sum("2").await.unwrap_err().is::<TaskError>());
    assert!(matches!(parser.strictly("2").flatten().await, Err(Trouble::Call(_))));
}

#[tokio::test]
async fn an_err_follows_the_items_ends_the_stream_and_puts_an_atomic_call_back() {
    let parser = spawn(Parser(0));
    let items: Vec<_> = soon(parser.each("1 2 x 4").collect()).await;
    let [Ok(1), Ok(2), Err(error)] = &items[..] else { panic!("{items:?}") };
    assert_eq!(error.kind(), TaskErrorKind::ReturnedErr);
    assert!(error.source().unwrap().is::<ParseIntError>());
    assert_eq!(value(parser.seen()).await, 0);

    let items: Vec<_> = soon(parser.each("1 2").collect()).await;
    assert!(matches!(items[..], [Ok(1), Ok(2)]));
    assert_eq!(value(parser.seen()).await, 2);

    let items: Vec<_> = soon(parser.each_blocking().collect()).await;
    let [Ok(1), Err(error)] = &items[..] else { panic!("{items:?}") };
    assert!(error.to_string().ends_with("returned an error: the disk is gone"), "{error}");
}
