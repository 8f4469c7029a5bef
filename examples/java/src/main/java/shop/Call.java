package shop;

import io.grpc.stub.ClientCallStreamObserver;
import io.grpc.stub.ClientResponseObserver;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.BiConsumer;

/**
 * One streaming call that can be waited for. The server is asked for a response only once the
 * handler has finished with the last, so a slow handler fills no queue here.
 */
final class Call<RequestT, ResponseT>
    implements ClientResponseObserver<RequestT, ResponseT>, AutoCloseable {
  private final BiConsumer<Call<RequestT, ResponseT>, ResponseT> handler;
  private final CompletableFuture<Void> end = new CompletableFuture<>();
  private ClientCallStreamObserver<RequestT> requests;

  Call(BiConsumer<Call<RequestT, ResponseT>, ResponseT> handler) {
    this.handler = handler;
  }

  synchronized void send(RequestT request) {
    requests.onNext(request);
  }

  /** Waits until the transport has room, so that a fast sender fills no queue either. */
  synchronized void awaitRoom() throws InterruptedException {
    while (!requests.isReady() && !end.isDone()) {
      wait();
    }
  }

  synchronized void finishSending() {
    requests.onCompleted();
  }

  /** Waits for the end, and throws the call's status or what the handler threw. */
  void await() throws InterruptedException {
    try {
      end.get();
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : new RuntimeException(e);
    }
  }

  @Override
  public synchronized void close() {
    requests.cancel("closed", null);
  }

  @Override
  public synchronized void beforeStart(ClientCallStreamObserver<RequestT> stream) {
    requests = stream;
    stream.setOnReadyHandler(this::wake);
    end.whenComplete((result, error) -> wake());
  }

  @Override
  public void onNext(ResponseT response) {
    try {
      if (!end.isDone()) {
        handler.accept(this, response);
      }
    } catch (RuntimeException e) {
      end.completeExceptionally(e); // gRPC would disguise it as CANCELLED
    }
  }

  @Override
  public void onError(Throwable error) {
    end.completeExceptionally(error);
  }

  @Override
  public void onCompleted() {
    end.complete(null);
  }

  private synchronized void wake() {
    notifyAll();
  }
}
