import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;

/**
 * Hands a topic's first partition to its next replica for each line of input: {@code MoveLeader BROKERS TOPIC}. It
 * prints the leader's id at the start and after each move.
 */
public final class MoveLeader {
    public static void main(String[] args) throws Exception {
        TopicPartition partition = new TopicPartition(args[1], 0);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            List<Integer> replicas =
                    new ArrayList<>(describe(admin, partition).replicas().stream().map(Node::id).toList());
            do {
                prefer(admin, partition, replicas);
                System.out.println(replicas.get(0));
                Collections.rotate(replicas, 1);
            } while (input.readLine() != null);
        }
    }

    /** Returns once the first of the replicas leads. An election fails while that one is out of sync. */
    private static void prefer(Admin admin, TopicPartition partition, List<Integer> replicas) throws Exception {
        var order = Optional.of(new NewPartitionReassignment(replicas));
        admin.alterPartitionReassignments(Map.of(partition, order)).all().get();
        while (true) {
            admin.electLeaders(ElectionType.PREFERRED, Set.of(partition)).partitions().get();
            Node leader = describe(admin, partition).leader();
            if (leader != null && leader.id() == replicas.get(0)) {
                return;
            }
            Thread.sleep(20);
        }
    }

    private static TopicPartitionInfo describe(Admin admin, TopicPartition partition) throws Exception {
        var topics = admin.describeTopics(List.of(partition.topic())).allTopicNames().get();
        return topics.get(partition.topic()).partitions().get(0);
    }
}
