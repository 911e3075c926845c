//! Joins concurrent questions about single topics into one request.

use std::collections::BTreeMap;

use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::sync::{mpsc, oneshot};

use super::ffi::Failure;

const TOPICS_AT_ONCE: usize = 256;

/// The outcome of a request, and within it the outcome for each topic.
pub(super) type Answers<T> = Result<Vec<(String, Result<T, Failure>)>, Failure>;

type Reply<T> = oneshot::Sender<Result<T, Failure>>;

/// One request is under way at a time, and the next one takes whatever has queued up. So a lone question does not
/// wait, and no answer is older than its question.
pub(super) struct Batcher<T> {
    questions: mpsc::UnboundedSender<(String, Reply<T>)>,
}

impl<T: Clone + Send + 'static> Batcher<T> {
    /// `request` is given each name once.
    pub(super) fn start<C, F>(client: C, request: fn(C, Vec<String>) -> F) -> Self
    where
        C: Clone + Send + 'static,
        F: Future<Output = Answers<T>> + Send + 'static,
    {
        let (questions, mut queue) = mpsc::unbounded_channel::<(String, Reply<T>)>();
        tokio::spawn(async move {
            let mut taken = Vec::new();
            while queue.recv_many(&mut taken, TOPICS_AT_ONCE).await > 0 {
                let mut waiting = BTreeMap::<_, Vec<_>>::new();
                for (name, reply) in taken.drain(..).filter(|(_, reply)| !reply.is_closed()) {
                    waiting.entry(name).or_default().push(reply);
                }
                if !waiting.is_empty() {
                    let answers = request(client.clone(), waiting.keys().cloned().collect()).await;
                    hand_out(answers, waiting);
                }
            }
        });
        Self { questions }
    }

    pub(super) async fn ask(&self, name: &str) -> Result<T, Failure> {
        let (reply, answer) = oneshot::channel();
        // A question that cannot be sent drops its `reply`.
        let _ = self.questions.send((name.to_owned(), reply));
        answer.await.unwrap_or_else(|_| Err(Failure::new(Code::Fail, "no answer about this topic")))
    }
}

fn hand_out<T: Clone>(answers: Answers<T>, mut waiting: BTreeMap<String, Vec<Reply<T>>>) {
    let for_all = |failure: Failure| waiting.keys().map(|name| (name.clone(), Err(failure.clone()))).collect();
    for (name, answer) in answers.unwrap_or_else(for_all) {
        for reply in waiting.remove(&name).into_iter().flatten() {
            let _ = reply.send(answer.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn questions_share_a_request_and_get_their_own_answers() {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let batcher = Batcher::start(requests.clone(), |requests, names| async move {
            requests.lock().push(names);
            Ok(vec![("b".to_owned(), Err(Code::InvalidTopic.into())), ("a".to_owned(), Ok(1))])
        });
        let (a, b, twin, c) = tokio::join!(batcher.ask("a"), batcher.ask("b"), batcher.ask("a"), batcher.ask("c"));
        assert_eq!((a.unwrap(), twin.unwrap()), (1, 1));
        assert_eq!((b.unwrap_err().code, c.unwrap_err().code), (Code::InvalidTopic, Code::Fail));
        assert_eq!(*requests.lock(), [["a", "b", "c"]]);
    }
}
