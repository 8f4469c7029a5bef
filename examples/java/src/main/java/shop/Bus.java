package shop;

import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import pubsub.v1.Ack;
import pubsub.v1.Attach;
import pubsub.v1.ChannelList;
import pubsub.v1.ConsumeRequest;
import pubsub.v1.ConsumeResponse;
import pubsub.v1.Delivery;
import pubsub.v1.Durable;
import pubsub.v1.DurablesGrpc;
import pubsub.v1.Event;
import pubsub.v1.Message;
import pubsub.v1.Nack;
import pubsub.v1.PatternList;
import pubsub.v1.PubSubGrpc;
import pubsub.v1.PublishRequest;
import pubsub.v1.PublishStreamRequest;
import pubsub.v1.PublishStreamResponse;
import pubsub.v1.SubscribeRequest;
import pubsub.v1.SubscribeResponse;

/** Publishing, subscribing and consuming, on the generated stubs. */
final class Bus implements AutoCloseable {
  private static final int BATCH_BYTES = 64 << 10;
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("pubsub-reason", Metadata.ASCII_STRING_MARSHALLER);
  private static final Set<String> PASSING_REASONS = Set.of(
      "REASON_LIMIT_REACHED", "REASON_SHUTTING_DOWN", "REASON_SLOW_CONSUMER", "REASON_UNAVAILABLE");

  private final ManagedChannel connection;

  /** Opens a connection whose pings notice a server that has vanished. */
  Bus(String address) {
    connection = ManagedChannelBuilder.forTarget(address)
        .usePlaintext()
        .keepAliveTime(30, TimeUnit.SECONDS)
        .build();
  }

  /** Publishes one message and returns its receivers. */
  int publish(PublishRequest message) {
    return PubSubGrpc.newBlockingStub(connection)
        .withDeadlineAfter(10, TimeUnit.SECONDS)
        .publish(message)
        .getReceivers();
  }

  /**
   * Publishes in order, without waiting between batches, and returns the sum of receivers.
   * A refused message does not stop the others. The first is thrown at the end.
   */
  long publishAll(Iterable<PublishRequest> messages) throws InterruptedException {
    var receivers = new AtomicLong();
    var refusal = new AtomicReference<String>();
    try (var call = new Call<PublishStreamRequest, PublishStreamResponse>((self, response) -> {
      response.getReceiversList().forEach(receivers::addAndGet);
      response.getFailuresList().forEach(each -> refusal.compareAndSet(null, each.getDetail()));
    })) {
      PubSubGrpc.newStub(connection).publishStream(call);
      var batch = PublishStreamRequest.newBuilder();
      int size = 0;
      for (var rest = messages.iterator(); rest.hasNext(); ) {
        PublishRequest message = rest.next();
        batch.addMessages(message);
        size += message.getSerializedSize();
        if (size >= BATCH_BYTES || !rest.hasNext()) {
          call.awaitRoom();
          call.send(batch.build());
          batch.clear();
          size = 0;
        }
      }
      call.finishSending();
      call.await();
    }
    if (refusal.get() != null) {
      throw new IllegalArgumentException(refusal.get());
    }
    return receivers.get();
  }

  /** Reads one stream until it ends. No message is missed from onReady until then. */
  void subscribe(
      List<String> channels, List<String> patterns, Runnable onReady, Consumer<Message> onMessage)
      throws InterruptedException {
    var unconfirmed = new AtomicInteger(channels.size() + patterns.size());
    try (var call = new Call<SubscribeRequest, SubscribeResponse>((self, response) -> {
      for (Event event : response.getEventsList()) {
        switch (event.getKindCase()) {
          case MESSAGE -> onMessage.accept(event.getMessage());
          case PMESSAGE -> onMessage.accept(event.getPmessage());
          case SUBSCRIBE, PSUBSCRIBE -> {
            if (unconfirmed.decrementAndGet() == 0) {
              onReady.run();
            }
          }
          case REJECTED -> throw new IllegalArgumentException(event.getRejected().getDetail());
          default -> { }
        }
      }
    })) {
      PubSubGrpc.newStub(connection).withWaitForReady().subscribe(call);
      if (!channels.isEmpty()) {
        var names = ChannelList.newBuilder().addAllChannels(channels);
        call.send(SubscribeRequest.newBuilder().setSubscribe(names).build());
      }
      if (!patterns.isEmpty()) {
        var names = PatternList.newBuilder().addAllPatterns(patterns);
        call.send(SubscribeRequest.newBuilder().setPsubscribe(names).build());
      }
      call.await();
    }
  }

  /** Reads a durable until the stream ends. A message comes again if the handler throws. */
  void consume(Durable durable, Consumer<Message> handler) throws InterruptedException {
    try (var call = new Call<ConsumeRequest, ConsumeResponse>((self, response) -> {
      if (response.hasAttached()) {
        System.err.println("attached to " + durable.getName());
      }
      if (response.getDropped() > 0) {
        System.err.println("a full durable dropped its oldest messages: " + response.getDropped());
      }
      var ack = Ack.newBuilder();
      var nack = Nack.newBuilder();
      for (Delivery delivery : response.getDeliveriesList()) {
        try {
          handler.accept(delivery.getMessage());
          ack.addSequences(delivery.getSequence());
        } catch (RuntimeException e) {
          System.err.println("attempt " + delivery.getAttempt() + " failed: " + e);
          nack.addSequences(delivery.getSequence());
        }
      }
      if (ack.getSequencesCount() > 0) {
        self.send(ConsumeRequest.newBuilder().setAck(ack).build());
      }
      if (nack.getSequencesCount() > 0) {
        self.send(ConsumeRequest.newBuilder().setNack(nack).build());
      }
    })) {
      DurablesGrpc.newStub(connection).withWaitForReady().consume(call);
      var attach = Attach.newBuilder().setDurable(durable);
      call.send(ConsumeRequest.newBuilder().setAttach(attach).build());
      call.await();
    }
  }

  /** A subscribe or a consume. */
  interface Stream {
    void run() throws InterruptedException;
  }

  /** Runs a stream again whenever it ends for a reason that will pass. */
  static void reconnecting(Stream stream) throws InterruptedException {
    while (true) {
      try {
        stream.run();
      } catch (StatusRuntimeException e) {
        // A stream that ends with no reason has lost its connection.
        String reason = e.getTrailers() == null ? null : e.getTrailers().get(REASON);
        if (reason != null && !PASSING_REASONS.contains(reason)) {
          throw e;
        }
        System.err.printf("stream ended (%s): %s%n",
            reason == null ? e.getStatus().getCode() : reason, e.getStatus().getDescription());
      }
      // While the server is away, withWaitForReady adds gRPC's own growing backoff.
      Thread.sleep(ThreadLocalRandom.current().nextLong(250, 750));
    }
  }

  @Override
  public void close() {
    connection.shutdownNow();
  }
}
