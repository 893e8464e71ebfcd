package stokehold.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.security.MessageDigest;

/** Lets only the manager see a Connect server's Spark UI, which shows its user's queries. It needs Spark 4. */
public final class PageGuard implements Filter {
    private final byte[] expected = ("Bearer " + ConnectServer.token()).getBytes(UTF_8);

    @Override
    public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        String given = ((HttpServletRequest) request).getHeader("Authorization");
        if (given != null && MessageDigest.isEqual(given.getBytes(UTF_8), expected)) {
            chain.doFilter(request, response);
        } else {
            ((HttpServletResponse) response).sendError(
                HttpServletResponse.SC_FORBIDDEN, "open these pages from the application's page in Stokehold");
        }
    }
}
